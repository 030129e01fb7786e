//! Lowers nodes to calls on a backend: the CPU for constants, a recorder, or the session's own.

use std::cell::RefCell;

use samebits::{Backend, CpuBackend, Recorder};

use crate::array::{Array, Data};
use crate::error::{Result, require};
use crate::graph::{Graph, Node, Phase, ValueId};
use crate::limits::{self, Limit};
use crate::operators::{Call, Guard};
use crate::rewrites;
use crate::scope::Scope;

/// One pass over a graph's nodes, in order.
pub struct Lowerer<'a> {
    pub scope: Scope<'a>,
    /// The elements of all constants that have been folded so far.
    folded_elements: u128,
    folding_limit: Limit,
}

impl<'a> Lowerer<'a> {
    pub fn new(graph: &'a Graph) -> Self {
        let weights = graph.weights.iter().map(|(_, weight)| weight.len()).sum();
        Self {
            scope: Scope::new(graph),
            folded_elements: 0,
            folding_limit: limits::constants(weights),
        }
    }

    /// Runs or records `node`. The caller must check the returned guards once they have values.
    pub fn apply(&mut self, node: &Node, backend: &dyn Backend) -> Result<Vec<Guard>> {
        let mut apply = || {
            let inputs = self.inputs(node)?;
            if node.phase != Phase::Compiled {
                self.check_result_sizes(node, &inputs)?;
            }
            let backend = if node.phase == Phase::Constant { &CpuBackend } else { backend };
            let (mut results, guards) = self.lower(node, &inputs, backend)?;
            if node.phase == Phase::Compiled
                && let Some(result) = rewrites::rewrite(&self.scope, node, &results[0], backend)?
            {
                results[0] = result;
            }
            for (id, result) in node.outputs.iter().zip(results) {
                limits::ELEMENTS.check_shape(result.data.shape())?;
                let is_constant = node.phase == Phase::Constant;
                if let Some(id) = *id {
                    self.scope.values[id] = Some(Array { is_constant, ..result });
                }
            }
            Ok(guards)
        };
        apply().map_err(|error: crate::Error| error.at(node))
    }

    /// The node's inputs. A 64-bit constant that is to reach a kernel is narrowed to `i32`.
    fn inputs(&self, node: &Node) -> Result<Vec<Option<Array>>> {
        let input = |index: usize, id: ValueId| {
            let array = self.scope.get(id);
            let operator = node.operator;
            let stays_on_host =
                node.phase == Phase::Constant || operator.host_inputs.contains(&index);
            let data = match &array.data {
                Data::Long(indices, _)
                    if !stays_on_host && operator.saturating_inputs.contains(&index) =>
                {
                    let saturate = |bound: i64| bound.clamp(i32::MIN.into(), i32::MAX.into());
                    Data::from_longs(
                        indices.shape(),
                        array.data.longs()?.into_iter().map(saturate).collect(),
                    )?
                }
                Data::Long(..) if !stays_on_host => array.ints()?.into(),
                data => data.clone(),
            };
            Ok(Array { data, ..array.clone() })
        };
        node.inputs
            .iter()
            .enumerate()
            .map(|(index, id)| id.map(|id| input(index, id)).transpose())
            .collect()
    }

    /// Checks the size of the results before they are made, by recording the node alone.
    fn check_result_sizes(&mut self, node: &Node, inputs: &[Option<Array>]) -> Result<()> {
        // If recording fails, either the real run reports the same error, or the node needs its
        // data and checks its own size.
        let Ok((results, _)) = self.lower(node, inputs, &Recorder::new()) else { return Ok(()) };
        for result in results {
            let len = limits::ELEMENTS.check_shape(result.data.shape())?;
            if node.phase == Phase::Constant {
                self.folded_elements += len as u128;
                self.folding_limit.check(self.folded_elements)?;
            }
        }
        Ok(())
    }

    fn lower(
        &self,
        node: &Node,
        inputs: &[Option<Array>],
        backend: &dyn Backend,
    ) -> Result<(Vec<Array>, Vec<Guard>)> {
        let call = Call {
            backend,
            opset: self.scope.graph.opset,
            is_from_pytorch: self.scope.graph.is_from_pytorch,
            attributes: &node.attributes,
            inputs,
            needed_outputs: node.outputs.iter().map(Option::is_some).collect(),
            is_on_host: node.phase == Phase::Constant,
            guards: RefCell::default(),
        };
        let results = node.operator.lower(&call)?;
        let wanted = node.outputs.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
        require!(wanted <= results.len(), "it has {wanted} outputs, and gives {}", results.len());
        Ok((results, call.guards.into_inner()))
    }
}
