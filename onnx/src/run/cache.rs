//! A session's compiled parts, and the memory for running them, within bounds.
//!
//! What a run in progress has used is never dropped for its size, so a model of any size compiles once.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use samebits::Workspace;

use super::Observer;
use super::program::{Key, Program};
use crate::array::Item;
use crate::error::Result;
use crate::graph::{Part, Schedule, ValueId};
use crate::scope::Scope;

const MOST_PROGRAMS: usize = 4096;
const PROGRAM_BYTES: usize = 128 << 20;
/// A workspace is far quicker to make again than its program, so it has a bound of its own.
const WORKSPACE_BYTES: usize = 64 << 20;

#[derive(Default)]
pub struct Cache(Mutex<State>);

#[derive(Default)]
struct State {
    entries: HashMap<Key, Entry>,
    /// Counts the leases.
    clock: u64,
    program_bytes: usize,
    workspace_bytes: usize,
}

struct Entry {
    program: Arc<Program>,
    idle: Vec<Workspace>,
    last_used: u64,
}

/// A program with a workspace, which goes back to the cache when this is dropped.
pub struct Lease<'a> {
    cache: &'a Cache,
    key: Key,
    pub program: Arc<Program>,
    workspace: Option<Workspace>,
}

impl State {
    fn least_recent(&self, before: u64, counts: impl Fn(&Entry) -> bool) -> Option<Key> {
        let candidates =
            self.entries.iter().filter(|(_, entry)| entry.last_used < before && counts(entry));
        candidates.min_by_key(|(_, entry)| entry.last_used).map(|(key, _)| key.clone())
    }

    fn drop_workspaces(&mut self, key: &Key) {
        let idle = self.entries.get_mut(key).into_iter().flat_map(|entry| entry.idle.drain(..));
        self.workspace_bytes -= idle.map(|workspace| workspace.bytes()).sum::<usize>();
    }

    fn make_room(&mut self, run_started: u64) {
        while self.workspace_bytes > WORKSPACE_BYTES
            && let Some(key) = self.least_recent(run_started, |entry| !entry.idle.is_empty())
        {
            self.drop_workspaces(&key);
        }
        while self.program_bytes > PROGRAM_BYTES || self.entries.len() >= MOST_PROGRAMS {
            let before = if self.entries.len() >= MOST_PROGRAMS { u64::MAX } else { run_started };
            let Some(key) = self.least_recent(before, |_| true) else { break };
            self.drop_workspaces(&key);
            self.program_bytes -= self.entries.remove(&key).map_or(0, |entry| entry.program.bytes);
        }
    }
}

impl Cache {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn now(&self) -> u64 {
        self.state().clock
    }

    /// Other threads are not held up while it compiles.
    pub fn lease(
        &self,
        key: Key,
        run_started: u64,
        compile: impl FnOnce() -> Result<Program>,
    ) -> Result<Lease<'_>> {
        let (program, workspace) = {
            let state = &mut *self.state();
            let found = state.entries.get_mut(&key).map(|entry| {
                entry.last_used = state.clock;
                (entry.program.clone(), entry.idle.pop())
            });
            state.clock += 1;
            let (program, workspace) = found.unzip();
            match workspace.as_ref().and_then(Option::as_ref) {
                Some(workspace) => state.workspace_bytes -= workspace.bytes(),
                None => state.make_room(run_started),
            }
            (program, workspace.flatten())
        };
        let program = match program {
            Some(program) => program,
            None => {
                let program = Arc::new(compile()?);
                let state = &mut *self.state();
                let entry = state.entries.entry(key.clone()).or_insert_with(|| {
                    state.program_bytes += program.bytes;
                    Entry { program, idle: Vec::new(), last_used: state.clock }
                });
                entry.program.clone()
            }
        };
        let workspace = Some(workspace.map_or_else(|| program.pipeline.workspace(), Ok)?);
        Ok(Lease { cache: self, key, program, workspace })
    }
}

impl Lease<'_> {
    pub fn run(
        &mut self,
        schedule: &Schedule,
        part: &Part,
        scope: &Scope,
        observer: Observer,
        is_cancelled: &dyn Fn() -> bool,
    ) -> Result<Vec<(ValueId, Item)>> {
        let workspace = self.workspace.as_mut().expect("it is taken only on dropping");
        self.program.run(workspace, schedule, part, scope, observer, is_cancelled)
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        let state = &mut *self.cache.state();
        let entry = state
            .entries
            .get_mut(&self.key)
            .filter(|entry| Arc::ptr_eq(&entry.program, &self.program));
        if let (Some(entry), Some(workspace)) = (entry, self.workspace.take()) {
            state.workspace_bytes += workspace.bytes();
            entry.idle.push(workspace);
        }
    }
}
