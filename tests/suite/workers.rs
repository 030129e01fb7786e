//! A task that panics leaves no helper running, and the pool in working order.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Barrier};
use std::time::Duration;

use samebits::internals::Workers;

const THREADS: usize = 3;

fn workers() -> Workers {
    Workers::new(Arc::new(rayon::ThreadPoolBuilder::new().num_threads(THREADS).build().unwrap()))
}

fn assert_still_works(workers: &Workers) {
    // It passes only with every thread in a task at once.
    let barrier = Barrier::new(THREADS);
    let sum = AtomicUsize::new(0);
    workers.run(THREADS, &|task| {
        barrier.wait();
        sum.fetch_add(1 << task, SeqCst);
    });
    assert_eq!(sum.into_inner(), 0b111);
}

#[test]
fn a_panic_reaches_the_caller_only_after_the_other_tasks_end() {
    for panicking in 0..THREADS {
        let workers = workers();
        let barrier = Barrier::new(THREADS);
        let finished = AtomicUsize::new(0);
        let task = |task| {
            barrier.wait();
            if task == panicking {
                resume_unwind(Box::new(task));
            }
            std::thread::sleep(Duration::from_millis(30));
            finished.fetch_add(1, SeqCst);
        };
        let panic = catch_unwind(AssertUnwindSafe(|| workers.run(THREADS, &task))).unwrap_err();
        assert_eq!(finished.load(SeqCst), THREADS - 1);
        assert_eq!(panic.downcast_ref(), Some(&panicking));
        assert_still_works(&workers);
    }
}

#[test]
fn panics_are_dropped_by_the_caller_since_dropping_may_panic_too() {
    struct Payload(Arc<AtomicUsize>, std::thread::ThreadId);
    impl Drop for Payload {
        fn drop(&mut self) {
            self.0.fetch_add(usize::from(std::thread::current().id() == self.1), SeqCst);
        }
    }
    let workers = workers();
    let barrier = Barrier::new(THREADS);
    let dropped_here = Arc::new(AtomicUsize::new(0));
    let caller = std::thread::current().id();
    let task = |_| {
        barrier.wait();
        resume_unwind(Box::new(Payload(dropped_here.clone(), caller)));
    };
    drop(catch_unwind(AssertUnwindSafe(|| workers.run(THREADS, &task))).unwrap_err());
    assert_eq!(dropped_here.load(SeqCst), THREADS);
    assert_still_works(&workers);
}
