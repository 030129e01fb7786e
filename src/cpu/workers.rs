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
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use rayon::ThreadPool;

use super::share;
use crate::plan::check_float_mode;

/// How long an idle helper stays awake.
const LINGER: Duration = Duration::from_micros(150);
/// Threads beyond this many double up on the shares.
const MOST_SHARES: usize = 32;
/// The most jobs that are helped at once. A further caller works alone.
const SLOTS: usize = 8;

/// A pool, and the jobs that it is asked to help with.
#[derive(Clone)]
pub struct Workers {
    /// `None` is rayon's current pool.
    pool: Option<Arc<ThreadPool>>,
    threads: usize,
    queue: Arc<Queue>,
}

/// The jobs that want help. It has no lock: with many threads and light layers, one puts some to sleep at each layer.
#[derive(Default)]
struct Queue {
    slots: [Slot; SLOTS],
    /// Counts the jobs ever posted, so that idle helpers watch one word.
    posts: Counter,
    helpers: AtomicUsize,
    /// While there are any, helpers that have come stay.
    holds: AtomicUsize,
}

/// See [`Workers::hold`].
pub struct Hold<'a>(&'a Queue);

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
    /// Kept for the caller. Dropping one could panic again, which a helper must not.
    panics: Mutex<Vec<Box<dyn Any + Send>>>,
}

/// The place for one job, which lies on its caller's stack.
#[derive(Default)]
#[repr(align(128))]
struct Slot {
    is_taken: AtomicBool,
    job: AtomicPtr<Job<'static>>,
    /// The helpers that may hold a reference to the job.
    visitors: AtomicUsize,
}

/// A job's place in the queue. Dropping it, on return or while unwinding, withdraws the job and waits
/// for its helpers, so that none outlives what the job borrows.
struct Posting<'a>(&'a Slot);

impl<'a> Posting<'a> {
    fn new(queue: &'a Queue, job: &'a Job<'a>) -> Option<Self> {
        let slot = queue.slots.iter().find(|slot| !slot.is_taken.swap(true, SeqCst))?;
        slot.job.store(std::ptr::from_ref(job).cast_mut().cast(), SeqCst);
        queue.posts.0.fetch_add(1, SeqCst);
        Some(Self(slot))
    }
}

impl Drop for Posting<'_> {
    fn drop(&mut self) {
        self.0.job.store(null_mut(), SeqCst);
        while self.0.visitors.load(SeqCst) > 0 && !spin_until(|| self.0.visitors.load(SeqCst) == 0)
        {
            std::thread::yield_now();
        }
        self.0.is_taken.store(false, Release);
    }
}

impl Workers {
    pub fn new(pool: Arc<ThreadPool>) -> Self {
        Self { threads: pool.current_num_threads(), pool: Some(pool), queue: Arc::default() }
    }

    /// Rayon's global pool, or the one that the caller is running in.
    pub fn current() -> Self {
        thread_local!(static QUEUE: Arc<Queue> = Arc::default());
        Self { pool: None, threads: rayon::current_num_threads(), queue: QUEUE.with(Arc::clone) }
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
        self.queue.holds.fetch_add(1, Relaxed);
        Hold(&self.queue)
    }

    /// Calls `task` once with each number below `tasks`, and returns when all calls have. If a call
    /// panics, some may be left out, and the panic resumes here once no other call is running.
    pub fn run(&self, tasks: usize, task: &(dyn Fn(usize) + Sync)) {
        let threads = self.threads.min(tasks).max(1);
        let counters: [Counter; MOST_SHARES] = Default::default();
        let job = Job {
            task,
            tasks,
            taken: &counters[..threads.min(MOST_SHARES)],
            is_drained: AtomicBool::new(false),
            panics: Mutex::default(),
        };
        let posting = Posting::new(&self.queue, &job);
        self.recruit(threads - 1);
        job.work(0);
        drop(posting);
        let panics = job.panics.into_inner().unwrap_or_else(PoisonError::into_inner);
        let first = panics.into_iter().next();
        if let Some(first) = first {
            resume_unwind(first);
        }
    }

    fn recruit(&self, wanted: usize) {
        let one_more = |helpers| (helpers < wanted).then_some(helpers + 1);
        while let Ok(others) = self.queue.helpers.fetch_update(SeqCst, SeqCst, one_more) {
            let queue = self.queue.clone();
            match &self.pool {
                Some(pool) => pool.spawn(move || queue.help(others + 1)),
                None => rayon::spawn(move || queue.help(others + 1)),
            }
        }
    }
}

impl Queue {
    fn help(&self, first_share: usize) {
        // A thread that would give other bits leaves the work to the rest.
        if check_float_mode().is_err() {
            self.helpers.fetch_sub(1, SeqCst);
            return;
        }
        loop {
            let seen = self.posts.0.load(SeqCst);
            self.slots.iter().for_each(|slot| slot.visit(first_share));
            let idle_since = Instant::now();
            while !spin_until(|| self.posts.0.load(Relaxed) != seen) {
                if idle_since.elapsed() > LINGER && self.holds.load(Relaxed) == 0 {
                    self.helpers.fetch_sub(1, SeqCst);
                    if self.posts.0.load(SeqCst) == seen {
                        return;
                    }
                    // A job came just now, and its caller may have counted on this helper.
                    self.helpers.fetch_add(1, SeqCst);
                }
                std::thread::yield_now();
            }
        }
    }
}

impl Slot {
    /// Works on its job, if it has one with tasks left.
    fn visit(&self, first_share: usize) {
        if self.job.load(SeqCst).is_null() {
            return;
        }
        self.visitors.fetch_add(1, SeqCst);
        // SAFETY: a `Posting` clears the pointer and then waits for the visitors, before its job ends. This thread
        // joined them before it read the pointer, so a job that it finds lives until it has left.
        let job = unsafe { self.job.load(SeqCst).as_ref() };
        job.into_iter()
            .filter(|job| !job.is_drained.load(Relaxed))
            .for_each(|job| job.work(first_share));
        self.visitors.fetch_sub(1, Release);
    }
}

impl Job<'_> {
    /// Takes tasks from share number `first_share`, and then from those after it.
    fn work(&self, first_share: usize) {
        let work = AssertUnwindSafe(|| {
            for index in
                (first_share..first_share + self.taken.len()).map(|index| index % self.taken.len())
            {
                if self.is_drained.load(Relaxed) {
                    return;
                }
                let Counter(taken) = &self.taken[index];
                let tasks = share(self.tasks, self.taken.len(), index);
                let one_more = |taken| (taken < tasks.len()).then_some(taken + 1);
                while let Ok(taken) = taken.fetch_update(Relaxed, Relaxed, one_more) {
                    (self.task)(tasks.start + taken);
                }
            }
            self.is_drained.store(true, Relaxed);
        });
        if let Err(panic) = catch_unwind(work) {
            self.panics.lock().unwrap_or_else(PoisonError::into_inner).push(panic);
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
