//! Keeps the state folder from growing without end.

use std::{env, fs};

use super::{history, journal};
use crate::error::UsageError;
use crate::state::State;

const VARIABLE: &str = "OCDOCK_KEEP_RUNS";

/// How many runs the state folder keeps.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Keep(usize);

impl Keep {
    pub fn from_env() -> Result<Self, UsageError> {
        Self::parse(&env::var_os(VARIABLE).unwrap_or_default().to_string_lossy())
    }

    fn parse(text: &str) -> Result<Self, UsageError> {
        match text.trim() {
            "" => Ok(Self(100)),
            "all" => Ok(Self(usize::MAX)),
            number => number.parse().ok().filter(|&runs| runs > 0).map(Self).ok_or_else(|| {
                UsageError::new(format!("{VARIABLE} is {number:?}, which is not a number of runs"))
                    .hint("set it to 1 or more, or to `all`")
            }),
        }
    }
}

/// Removes all but the newest runs. What cannot be removed now is tried again by the next run.
pub fn old_runs(state: &State, Keep(newest): Keep) {
    for folder in history::folders(state).into_iter().skip(newest) {
        // A folder that is not named after its run is a user's --out.
        let is_ours = journal::read_start(&folder).is_some_and(|info| folder.ends_with(info.run));
        if is_ours && !journal::is_live(&folder) {
            let _ = fs::remove_dir_all(folder);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::Verdict::Passed;
    use crate::report::samples;

    #[test]
    fn old_runs_go_but_never_a_live_one_or_a_folder_of_the_users() {
        let (home, state) = samples::state();
        let out = home.path().join("out");
        fs::create_dir(&out).unwrap();
        for day in 1..=6 {
            samples::remember(&state, day, Passed, |info| info.folder = out.display().to_string());
        }
        let live = fs::File::open(state.runs().join("day1").join(journal::FILE)).unwrap();
        live.lock().unwrap();
        fs::rename(state.runs().join("day2"), state.runs().join("mine")).unwrap();

        old_runs(&state, Keep(2));

        let left = ["day6", "day5", "mine", "day1"].map(|name| state.runs().join(name));
        assert_eq!(history::folders(&state), left);
        assert!(out.exists());
    }

    #[test]
    fn the_rule_is_a_count_or_all() {
        assert_eq!(["", "7", "all"].map(|text| Keep::parse(text).unwrap().0), [100, 7, usize::MAX]);
        for bad in ["0", "-1", "7d"] {
            assert!(Keep::parse(bad).unwrap_err().message.contains(VARIABLE));
        }
    }
}
