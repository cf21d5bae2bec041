//! Decides which job is prepared next, so that builds, descriptors and memory follow `-j`. Pure.

use std::collections::{HashMap, VecDeque};

use crate::plan::Job;

/// Jobs with the same images are a group. Its first job does the slow part, so the others wait here
/// rather than in a slot, and jobs whose images are ready get past a long build.
pub struct PreparationQueue {
    slots: usize,
    /// The groups whose images no job has asked for yet.
    cold: VecDeque<VecDeque<usize>>,
    /// By the job that is making a group's images ready, the rest of that group.
    leading: HashMap<usize, VecDeque<usize>>,
    warm: VecDeque<usize>,
    following: usize,
}

impl PreparationQueue {
    /// `jobs` come with their numbers, the most urgent first.
    pub fn new<'a>(slots: usize, jobs: impl IntoIterator<Item = (usize, &'a Job)>) -> Self {
        let (mut cold, mut groups) = (VecDeque::<VecDeque<usize>>::new(), HashMap::new());
        for (number, job) in jobs {
            let group = *groups.entry(job.images()).or_insert_with(|| {
                cold.push_back(VecDeque::new());
                cold.len() - 1
            });
            cold[group].push_back(number);
        }
        Self { slots, cold, leading: HashMap::new(), warm: VecDeque::new(), following: 0 }
    }

    pub fn start_next(&mut self) -> Option<usize> {
        if self.leading.len() < self.slots
            && let Some(mut group) = self.cold.pop_front()
        {
            let first = group.pop_front().expect("a group has a job");
            self.leading.insert(first, group);
            return Some(first);
        }
        let next = (self.following < self.slots).then(|| self.warm.pop_front())??;
        self.following += 1;
        Some(next)
    }

    /// A job that was not prepared, as it lacks a login say, may have left its images unmade.
    pub fn finish(&mut self, job: usize, prepared: bool) {
        match self.leading.remove(&job) {
            None => self.following -= 1,
            Some(rest) if prepared || rest.is_empty() => self.warm.extend(rest),
            Some(rest) => self.cold.push_front(rest),
        }
    }
}
