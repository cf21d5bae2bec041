//! Decides which job starts next. Pure: it knows jobs only by their number and their demands.

use std::collections::{BTreeSet, HashMap};

#[derive(Debug, Clone, Default)]
pub struct Demands {
    pub needs: Vec<usize>,
    /// What the job holds while it runs, and how many jobs may hold that at once.
    pub claims: Vec<(String, usize)>,
    pub memory: u64,
    pub millicores: u64,
    /// How long it took before; the longest start first.
    pub expected_millis: u64,
}

pub struct Queue {
    slots: usize,
    memory: u64,
    millicores: u64,
    waiting: BTreeSet<(std::cmp::Reverse<u64>, usize)>,
    demands: HashMap<usize, Demands>,
    running: BTreeSet<usize>,
    passed: BTreeSet<usize>,
}

impl Queue {
    pub fn new(slots: usize, memory: u64) -> Self {
        let (waiting, demands, running, passed) = Default::default();
        Self { slots, memory, millicores: u64::MAX, waiting, demands, running, passed }
    }

    pub fn with_millicores(self, millicores: u64) -> Self {
        Self { millicores, ..self }
    }

    /// Adds a job whose images and stage are ready.
    pub fn add(&mut self, job: usize, demands: Demands) {
        self.waiting.insert((std::cmp::Reverse(demands.expected_millis), job));
        self.demands.insert(job, demands);
    }

    /// Takes a job that may start now, and counts it as running.
    pub fn start_next(&mut self) -> Option<usize> {
        if self.running.len() >= self.slots {
            return None;
        }
        let entry = *self.waiting.iter().find(|(_, job)| self.may_start(&self.demands[job]))?;
        self.waiting.remove(&entry);
        self.running.insert(entry.1);
        Some(entry.1)
    }

    /// Takes a job out, whether it was waiting or running.
    pub fn finish(&mut self, job: usize, passed: bool) {
        if let Some(demands) = self.demands.remove(&job) {
            self.waiting.remove(&(std::cmp::Reverse(demands.expected_millis), job));
        }
        self.running.remove(&job);
        if passed {
            self.passed.insert(job);
        }
    }

    pub fn is_running(&self, job: usize) -> bool {
        self.running.contains(&job)
    }

    fn may_start(&self, demands: &Demands) -> bool {
        let running = || self.running.iter().map(|job| &self.demands[job]);
        let holders =
            |name: &str| running().filter(|other| other.claims.iter().any(|(held, _)| held == name)).count();
        // A job too big for the engine still gets its turn, alone.
        let fits = |amount: fn(&Demands) -> u64, available: u64| {
            self.running.is_empty()
                || amount(demands) == 0
                || running().chain([demands]).map(amount).sum::<u64>() <= available
        };
        fits(|job| job.memory, self.memory)
            && fits(|job| job.millicores, self.millicores)
            && demands.needs.iter().all(|job| self.passed.contains(job))
            && demands.claims.iter().all(|(name, most)| holders(name) < *most)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_longest_job_starts_first() {
        let mut queue = Queue::new(1, 0);
        for (job, expected_millis) in [10, 500, 20].into_iter().enumerate() {
            queue.add(job, Demands { expected_millis, ..Default::default() });
        }
        assert_eq!((queue.start_next(), queue.start_next()), (Some(1), None));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_job_runs_and_no_rule_is_broken(
            slots in 1..5usize,
            jobs in prop::collection::vec((any::<Option<prop::sample::Index>>(), any::<bool>(), 0..12u64, 0..9u64), 1..20),
        ) {
            let jobs: Vec<_> = (jobs.into_iter().enumerate())
                .map(|(job, (need, locks, memory, expected_millis))| Demands {
                    needs: need.filter(|_| job > 0).map(|need| need.index(job)).into_iter().collect(),
                    claims: if locks { vec![("lock".to_owned(), 1)] } else { vec![] },
                    memory,
                    expected_millis,
                    ..Default::default()
                })
                .collect();
            let mut queue = Queue::new(slots, 10);
            jobs.iter().enumerate().for_each(|(job, demands)| queue.add(job, demands.clone()));
            let (mut running, mut done) = (Vec::new(), Vec::new());
            while done.len() < jobs.len() {
                while let Some(job) = queue.start_next() {
                    prop_assert!(jobs[job].needs.iter().all(|need| done.contains(need)));
                    running.push(job);
                }
                prop_assert!((1..=slots).contains(&running.len()));
                prop_assert!(running.iter().filter(|&&job| !jobs[job].claims.is_empty()).count() <= 1);
                let sized: Vec<_> = running.iter().map(|&job| jobs[job].memory).filter(|&memory| memory > 0).collect();
                prop_assert!(sized.len() <= 1 || sized.iter().sum::<u64>() <= 10);
                done.push(running.remove(0));
                queue.finish(done[done.len() - 1], true);
            }
        }
    }
}
