//! Finding the first step at which two runs differ.

use std::collections::{HashMap, VecDeque};

use samebits::Digest;

/// What [`Session::trace`](crate::Session::trace) found.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Trace {
    /// In order: a description of each step, which names its node, and the digest of its result.
    pub steps: Vec<(String, Digest)>,
}

impl Trace {
    /// The first step that both have, and whose results differ.
    pub fn first_difference(&self, other: &Self) -> Option<&str> {
        let mut theirs: HashMap<_, VecDeque<_>> = HashMap::new();
        other
            .steps
            .iter()
            .for_each(|(step, digest)| theirs.entry(step).or_default().push_back(digest));
        let differs = |(step, digest): &&(String, Digest)| {
            theirs.get_mut(step).and_then(VecDeque::pop_front).is_some_and(|other| other != digest)
        };
        self.steps.iter().find(differs).map(|(step, _)| &**step)
    }
}
