//! Running a plan whose inputs may be [lent](crate::TensorView::lend) views of the caller's memory.

use std::borrow::Cow;
use std::sync::Arc;

use smallvec::SmallVec;

use super::Operation;
use crate::error::Result;
use crate::plan::{Input, Origin, Plan, Reading};
use crate::tensor::{DType, Storage};

impl Operation<'_> {
    /// Each view is read in place if the plan can be made to, and is otherwise copied first.
    pub(super) fn execute_lent(
        self,
        origin: Origin,
        plan: &Plan,
        inputs: &[Input],
    ) -> Result<Arc<Storage>> {
        if inputs.iter().all(|&input| Reading::of(input).is_none()) {
            return self.execute(origin, plan, inputs);
        }
        let readings: SmallVec<[_; 8]> = inputs.iter().map(|&input| Reading::of(input)).collect();
        let mut copies: SmallVec<[_; 8]> = inputs.iter().map(|_| None).collect();
        let mut inputs: SmallVec<[Input; 8]> = inputs.into();
        let mut plan = Cow::Borrowed(plan);
        for (index, (reading, copy)) in readings.iter().zip(&mut copies).enumerate() {
            let Some(view) = reading.as_ref().map(Reading::strided) else { continue };
            inputs[index] = Input::Borrowed(view.bytes);
            if view.is_dense() {
                continue;
            }
            let dense = if !view.suits(self.executor) {
                view.to_storage()?
            } else if let Some(in_place) = plan.reading_through(index, view) {
                plan = Cow::Owned(in_place);
                continue;
            } else {
                let origin = Origin { shape: &[view.size()], dtype: DType::U8, ..origin };
                self.execute(origin, &view.copy_plan(), &inputs[index..=index])?
            };
            inputs[index] = Input::Stored(copy.insert(dense));
        }
        self.execute(origin, &plan, &inputs)
    }
}
