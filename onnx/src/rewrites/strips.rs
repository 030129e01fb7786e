//! Working out some rows of attention's scores, or of a mask, without the others.
//!
//! The nodes that lead to such a value are recorded again for those rows alone. Rows do not depend on
//! one another, so no bit changes. The whole value is then dead, and memory is linear in the sequence.

use std::collections::HashMap;
use std::ops::Range;

use samebits::Backend;

use crate::array::{Array, Item};
use crate::error::{Result, invalid};
use crate::graph::{Context, Node, ValueId};
use crate::scope::Scope;
use crate::term::Terms;

/// Bounds the recursion. Beyond it a value is computed whole, and sliced.
const MAX_NODES: usize = 64;

/// Rows of the value `id`, along its last axis but one. If that axis broadcasts, it is all of the value.
pub fn rows(
    scope: &Scope,
    id: ValueId,
    range: Range<usize>,
    backend: &dyn Backend,
) -> Result<Array> {
    let matrix = scope.get(id).and_then(matrix_of);
    Strip { scope, backend, range, matrix, done: HashMap::new(), nodes: 0 }.of_value(id)
}

fn matrix_of(array: &Array) -> Option<[usize; 2]> {
    array.shape().last_chunk().copied()
}

/// Whether `id` is a softmax along its last axis, or follows from one elementwise.
pub fn follows_softmax(scope: &Scope, id: ValueId) -> bool {
    let mut values = vec![id];
    for _ in 0..MAX_NODES {
        let Some(id) = values.pop() else { break };
        match scope.producer(id) {
            Some(node) if node.operator.name == "Softmax" => return scope.is_along_last_axis(node),
            Some(node) if node.operator.is_elementwise => {
                values.extend(node.inputs.iter().flatten())
            }
            _ => {}
        }
    }
    false
}

struct Strip<'a> {
    scope: &'a Scope<'a>,
    backend: &'a dyn Backend,
    range: Range<usize>,
    /// The last two axes of the values that are worth splitting.
    matrix: Option<[usize; 2]>,
    done: HashMap<ValueId, Array>,
    nodes: usize,
}

impl Strip<'_> {
    fn of_value(&mut self, id: ValueId) -> Result<Array> {
        if let Some(rows) = self.done.get(&id) {
            return Ok(rows.clone());
        }
        let scope = self.scope;
        let whole = scope.get(id).ok_or_else(|| invalid!("expected a tensor"))?;
        let splits = scope.as_written.contains(&id)
            && matrix_of(whole) == self.matrix
            && self.matrix.is_some_and(|[rows, _]| rows > 1)
            && self.nodes < MAX_NODES;
        self.nodes += usize::from(splits);
        let rows = match scope.producer(id).filter(|_| splits) {
            Some(node) => self.of_node(node, whole)?,
            None => None,
        };
        let rows = rows.map_or_else(|| self.sliced(whole), Ok)?;
        self.done.insert(id, rows.clone());
        Ok(rows)
    }

    fn sliced(&self, whole: &Array) -> Result<Array> {
        let terms = Terms::new(self.backend);
        Ok(terms.finish(terms.of(whole).rows(self.range.clone()).array())?.0)
    }

    fn of_node(&mut self, node: &Node, whole: &Array) -> Result<Option<Array>> {
        let scope = self.scope;
        let operator = node.operator;
        let array = |index: usize| scope.get((*node.inputs.get(index)?)?);
        let mut inputs = scope.inputs(node);
        let mut shape = whole.shape();
        shape[whole.rank() - 2] = self.range.len();
        let longs =
            |shape: &[usize], values| Array::from_longs(shape, values).map(Item::Tensor).map(Some);
        let strip_shape = || longs(&[shape.len()], shape.iter().map(|&len| len as i64).collect());
        let Some(first) = array(0) else { return Ok(None) };
        let mut split = 0..1;
        match operator.name {
            _ if operator.is_elementwise => split = 0..inputs.len(),
            "Softmax" | "LogSoftmax" if scope.is_along_last_axis(node) => {}
            "MatMul" if first.rank() >= 2 && array(1).is_some_and(|rhs| rhs.rank() >= 2) => {
                inputs[0] = Some(Item::Tensor(self.sliced(first)?));
                split = 0..0;
            }
            "Expand" => inputs[1] = strip_shape()?,
            "ConstantOfShape" => {
                inputs[0] = strip_shape()?;
                split = 0..0;
            }
            "Trilu" => {
                let offset = array(1)
                    .map(Array::read_longs)
                    .transpose()?
                    .and_then(|mut values| values.pop());
                inputs.truncate(1);
                inputs.push(longs(
                    &[],
                    vec![offset.unwrap_or(0).saturating_add(self.range.start as i64)],
                )?);
            }
            "Reshape" | "Squeeze" | "Unsqueeze" | "Slice"
                if matrix_of(first) == self.matrix && first.len() == whole.len() =>
            {
                let steps = array(4).map(Array::read_longs).transpose()?.unwrap_or_default();
                let (Some(id), true) = (node.inputs[0], steps.iter().all(|&step| step > 0)) else {
                    return Ok(None);
                };
                return self.of_value(id)?.reshaped(self.backend, &shape).map(Some);
            }
            _ => return Ok(None),
        }
        let settled = |index: &usize| {
            operator.host_inputs.contains(index) || operator.shape_only_inputs.contains(index)
        };
        for index in split.filter(|index| !settled(index)) {
            inputs[index] =
                node.inputs[index].map(|id| self.of_value(id).map(Item::Tensor)).transpose()?;
        }
        // The node's guards have been recorded for the whole value.
        let (results, _) = node.lower(&inputs, self.backend, Context::default())?;
        results[0].tensor().cloned().map(Some)
    }
}
