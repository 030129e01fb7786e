//! Spreading numbered tasks over a rayon pool.
//!
//! The caller posts a job and starts on it at once. Each thread has a share of the tasks, which from one
//! layer to the next is the same part of the image, and so is in its own cache. It then takes from
//! the other shares, so the job ends when its tasks do, whether or not any helper turned up: a busy or
//! shared pool can slow it but never block it. Helpers wait a moment for the next job before they go
//! back to rayon, because waking a thread takes longer than a light layer.
#![allow(unsafe_code)]

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, PoisonError, RwLock};
use std::time::{Duration, Instant};

use rayon::ThreadPool;

use super::share;
use crate::plan::check_float_mode;

/// How long an idle helper stays awake.
const LINGER: Duration = Duration::from_micros(150);
/// Threads beyond this many double up on the shares.
const MOST_SHARES: usize = 32;

/// A pool, and the jobs that it is asked to help with.
#[derive(Clone)]
pub struct Workers {
    /// `None` is rayon's current pool.
    pool: Option<Arc<ThreadPool>>,
    threads: usize,
    board: Arc<Board>,
}

#[derive(Default)]
struct Board {
    jobs: RwLock<Vec<Posted>>,
    /// Counts the jobs ever posted, so that idle helpers need not take the lock.
    posts: AtomicUsize,
    helpers: AtomicUsize,
    /// While there are any, helpers that have come stay.
    holds: AtomicUsize,
}

/// See [`Workers::hold`].
pub struct Hold<'a>(&'a Board);

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        self.0.holds.fetch_sub(1, Relaxed);
    }
}

/// In cache lines of its own: processors fetch them in pairs.
#[derive(Default)]
#[repr(align(128))]
struct Counter(AtomicUsize);

struct Job<'a> {
    task: &'a (dyn Fn(usize) + Sync),
    tasks: usize,
    /// How many tasks have been taken from each share.
    taken: &'a [Counter],
    is_drained: AtomicBool,
    /// The helpers that hold a reference to this job.
    visitors: AtomicUsize,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

/// A job on some caller's stack, which stays there while it is posted or visited.
#[derive(Clone, Copy, PartialEq)]
struct Posted(*const Job<'static>);

// SAFETY: it is a shared reference to a `Job`, which is `Sync`, with the lifetime erased.
unsafe impl Send for Posted {}
// SAFETY: as above.
unsafe impl Sync for Posted {}

impl Workers {
    pub fn new(pool: Arc<ThreadPool>) -> Self {
        Self { threads: pool.current_num_threads(), pool: Some(pool), board: Arc::default() }
    }

    /// Rayon's global pool, or the one that the caller is running in.
    pub fn current() -> Self {
        thread_local!(static BOARD: Arc<Board> = Arc::default());
        Self { pool: None, threads: rayon::current_num_threads(), board: BOARD.with(Arc::clone) }
    }

    pub fn threads(&self) -> usize {
        self.threads
    }

    pub fn at_most(self, threads: usize) -> Self {
        Self { threads: self.threads.min(threads), ..self }
    }

    pub fn install<R: Send>(&self, body: impl FnOnce() -> R + Send) -> R {
        match &self.pool {
            Some(pool) => pool.install(body),
            None => body(),
        }
    }

    /// Keeps helpers awake between jobs, so that a run of jobs enters the pool once.
    pub fn hold(&self) -> Hold<'_> {
        self.board.holds.fetch_add(1, Relaxed);
        Hold(&self.board)
    }

    /// Calls `task` once with each number below `tasks`, and returns when all calls have.
    pub fn run(&self, tasks: usize, task: &(dyn Fn(usize) + Sync)) {
        let (counters, is_drained, visitors, panic): ([Counter; MOST_SHARES], _, _, _) =
            Default::default();
        let taken = &counters[..self.threads.min(tasks).min(MOST_SHARES)];
        let job = Job { task, tasks, taken, is_drained, visitors, panic };
        let posted = Posted(std::ptr::from_ref(&job).cast());
        let jobs = || self.board.jobs.write().unwrap_or_else(PoisonError::into_inner);

        jobs().push(posted);
        self.board.posts.fetch_add(1, SeqCst);
        self.recruit(self.threads.min(tasks) - 1);
        job.work(0);
        jobs().retain(|other| *other != posted);
        while !spin_until(|| job.visitors.load(Acquire) == 0) {
            std::thread::yield_now();
        }
        if let Some(panic) = job.panic.into_inner().unwrap_or_else(PoisonError::into_inner) {
            resume_unwind(panic);
        }
    }

    fn recruit(&self, wanted: usize) {
        let one_more = |helpers| (helpers < wanted).then_some(helpers + 1);
        while let Ok(others) = self.board.helpers.fetch_update(SeqCst, SeqCst, one_more) {
            let board = self.board.clone();
            match &self.pool {
                Some(pool) => pool.spawn(move || board.help(others + 1)),
                None => rayon::spawn(move || board.help(others + 1)),
            }
        }
    }
}

impl Board {
    fn help(&self, seat: usize) {
        // A thread that would give other bits leaves the work to the rest.
        if check_float_mode().is_err() {
            self.helpers.fetch_sub(1, SeqCst);
            return;
        }
        loop {
            let seen = self.posts.load(SeqCst);
            while self.visit_a_job(seat) {}
            let idle_since = Instant::now();
            while !spin_until(|| self.posts.load(Relaxed) != seen) {
                if idle_since.elapsed() > LINGER && self.holds.load(Relaxed) == 0 {
                    self.helpers.fetch_sub(1, SeqCst);
                    if self.posts.load(SeqCst) == seen {
                        return;
                    }
                    // A job came just now, and its caller may have counted on this helper.
                    self.helpers.fetch_add(1, SeqCst);
                }
                std::thread::yield_now();
            }
        }
    }

    /// Works on a job that has tasks left, if there is one.
    fn visit_a_job(&self, seat: usize) -> bool {
        let jobs = self.jobs.read().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: a job's caller takes it off the board, for which it needs this lock, and then
        // waits for its visitors before it returns. It cannot unwind in between.
        let mut posted = jobs.iter().map(|posted| unsafe { &*posted.0 });
        let Some(job) = posted.find(|job| !job.is_drained.load(Relaxed)) else { return false };
        job.visitors.fetch_add(1, Relaxed);
        drop(jobs);
        job.work(seat);
        job.visitors.fetch_sub(1, Release);
        true
    }
}

impl Job<'_> {
    /// Takes tasks from share number `seat`, and then from those after it.
    fn work(&self, seat: usize) {
        let work = AssertUnwindSafe(|| {
            for index in (seat..seat + self.taken.len()).map(|index| index % self.taken.len()) {
                let (Counter(taken), tasks) =
                    (&self.taken[index], share(self.tasks, self.taken.len(), index));
                let one_more = |taken| (taken < tasks.len()).then_some(taken + 1);
                while let Ok(taken) = taken.fetch_update(Relaxed, Relaxed, one_more) {
                    (self.task)(tasks.start + taken);
                }
            }
            self.is_drained.store(true, Relaxed);
        });
        if let Err(panic) = catch_unwind(work) {
            *self.panic.lock().unwrap_or_else(PoisonError::into_inner) = Some(panic);
        }
    }
}

/// Polls for a few microseconds.
fn spin_until(done: impl Fn() -> bool) -> bool {
    (0..128).any(|_| {
        std::hint::spin_loop();
        done()
    })
}
