//! Storage whose values stay in the caller's memory for the length of one call.
//!
//! A tensor has no lifetime, so a clone of a lent one may outlive the memory. That is sound because the
//! memory is reached only through a [`Reading`], which the loan's end waits for, and because a tensor
//! that is still alive then is given a copy.
#![allow(unsafe_code)]

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use super::{Axis, Execute, Input, Layout, Plan, StridedCopy};
use crate::error::{KernelError, Result};
use crate::tensor::{Buffer, Remote, Storage, Width};

/// A view with more axes than this is copied, which keeps a shader's parameters within their buffer.
const MOST_AXES: usize = 8;

/// Borrowed elements, and where they lie.
#[derive(Clone, Copy)]
pub struct Strided<'a> {
    /// From the first address to the last.
    pub bytes: &'a [u8],
    pub width: Width,
    /// Coalesced.
    pub layout: &'a Layout,
}

impl Strided<'_> {
    /// Whether the bytes are just the elements, in order.
    pub fn is_dense(self) -> bool {
        matches!(*self.layout.axes, [Axis { stride: 1, .. }]) || self.bytes.is_empty()
    }

    /// Of its copy, in bytes.
    pub fn size(self) -> usize {
        self.width.bytes(self.layout.count())
    }

    /// Whether `executor` is best given the bytes as they are. It might have to upload wide gaps.
    pub fn suits(self, executor: &dyn Execute) -> bool {
        self.layout.axes.len() <= MOST_AXES
            && (executor.reads_host_memory() || self.bytes.len() / 2 <= self.size())
    }

    /// The plan that copies the elements out of the bytes. There is at least one.
    pub fn copy_plan(self) -> Plan {
        let regions = [[self.layout, &Layout::contiguous(&self.layout.shape())]];
        Plan::StridedCopy(StridedCopy::new(regions.into_iter(), self.layout.count(), self.width))
    }

    fn to_buffer(self) -> Result<Buffer> {
        let mut buffer = Buffer::reused(self.size())?;
        let element = self.width.bytes(1);
        let line = self.layout.innermost();
        let run = if line.stride == 1 { line.len.max(1) } else { 1 };
        for (index, out) in buffer.bytes_mut().chunks_exact_mut(run * element).enumerate() {
            let start = self.layout.address(index * run) * element;
            out.copy_from_slice(&self.bytes[start..start + out.len()]);
        }
        Ok(buffer)
    }

    pub fn to_storage(self) -> Result<Arc<Storage>> {
        self.to_buffer().map(Storage::on_host)
    }
}

struct Loan {
    width: Width,
    layout: Layout,
    state: Mutex<LoanState>,
    no_readers: Condvar,
}

struct LoanState {
    /// `None` once the loan has ended.
    bytes: Option<*const [u8]>,
    readers: usize,
}

// SAFETY: the pointer stands for a `&[u8]`, which any thread may hold.
unsafe impl Send for LoanState {}

impl Loan {
    fn state(&self) -> MutexGuard<'_, LoanState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn reading(&self) -> Option<Reading<'_>> {
        let state = &mut *self.state();
        let bytes = state.bytes?;
        state.readers += 1;
        Some(Reading { loan: self, bytes })
    }
}

impl Remote for Loan {
    fn read(&self) -> Result<Buffer> {
        // After the end, this is called only if there was no memory for the copy.
        let refusal = KernelError::OutOfMemory { bytes: self.width.bytes(self.layout.count()) };
        self.reading().ok_or(refusal)?.strided().to_buffer()
    }
}

/// Keeps a loan from ending.
pub struct Reading<'a> {
    loan: &'a Loan,
    bytes: *const [u8],
}

impl<'a> Reading<'a> {
    /// `None` unless `input` is lent, and has no copy of its own.
    pub fn of(input: Input<'a>) -> Option<Self> {
        let Input::Stored(storage) = input else { return None };
        storage.remote::<Loan>().filter(|_| storage.already_on_host().is_none())?.reading()
    }

    pub fn strided(&self) -> Strided<'_> {
        // SAFETY: `lend` borrows the bytes until its `Ending` is dropped, which waits for this reader.
        let bytes = unsafe { &*self.bytes };
        Strided { bytes, width: self.loan.width, layout: &self.loan.layout }
    }
}

impl Drop for Reading<'_> {
    fn drop(&mut self) {
        let state = &mut *self.loan.state();
        state.readers -= 1;
        if state.readers == 0 && state.bytes.is_none() {
            self.loan.no_readers.notify_all();
        }
    }
}

/// Ends a loan, even in a panic.
struct Ending(Arc<Storage>);

impl Drop for Ending {
    fn drop(&mut self) {
        if Arc::strong_count(&self.0) > 1 {
            // Whoever reads it next is told of a failure.
            let _ = self.0.host();
        }
        let loan: &Loan = self.0.remote().expect("this clone has kept it from being changed");
        let mut state = loan.state();
        state.bytes = None;
        drop(loan.no_readers.wait_while(state, |state| state.readers > 0));
    }
}

pub fn lend<R>(view: Strided, body: impl FnOnce(&Arc<Storage>) -> R) -> R {
    let state = Mutex::new(LoanState { bytes: Some(view.bytes), readers: 0 });
    let loan =
        Loan { width: view.width, layout: view.layout.clone(), state, no_readers: Condvar::new() };
    body(&Ending(Storage::on_device(view.size(), loan)).0)
}
