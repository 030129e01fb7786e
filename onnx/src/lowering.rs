//! Taking nodes through a backend, one after another.

use std::cell::RefCell;

use samebits::{Backend, CpuBackend, Recorder};

use crate::array::{Array, Data};
use crate::error::{Result, require};
use crate::graph::{Graph, Id, Node, Stage};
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

    /// Runs or records `node`. What is returned must be checked once the results exist.
    pub fn apply(&mut self, node: &Node, backend: &dyn Backend) -> Result<Vec<Guard>> {
        let mut apply = || {
            let inputs = self.inputs(node)?;
            if node.stage != Stage::Compiled {
                self.weigh(node, &inputs)?;
            }
            let backend = if node.stage == Stage::Constant { &CpuBackend } else { backend };
            let (mut results, guards) = self.lower(node, &inputs, backend)?;
            if node.stage == Stage::Compiled
                && let Some(result) = rewrites::rewrite(&self.scope, node, &results[0], backend)?
            {
                results[0] = result;
            }
            for (id, result) in node.outputs.iter().zip(results) {
                limits::ELEMENTS.check_shape(result.data.shape())?;
                let is_constant = node.stage == Stage::Constant;
                id.inspect(|&id| self.scope.values[id] = Some(Array { is_constant, ..result }));
            }
            Ok(guards)
        };
        apply().map_err(|error: crate::Error| error.at(node))
    }

    /// Beyond the host, integers are `i32`.
    fn inputs(&self, node: &Node) -> Result<Vec<Option<Array>>> {
        let input = |index: usize, id: Id| {
            let (array, operator) = (self.scope.get(id), node.operator);
            let stays_on_host = node.stage == Stage::Constant || operator.reads.contains(&index);
            let data = match &array.data {
                Data::Long(places, _) if !stays_on_host && operator.bounds.contains(&index) => {
                    let within = |bound: i64| bound.clamp(i32::MIN.into(), i32::MAX.into());
                    Data::from_longs(
                        places.shape(),
                        array.data.longs()?.into_iter().map(within).collect(),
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
    fn weigh(&mut self, node: &Node, inputs: &[Option<Array>]) -> Result<()> {
        // One that fails here either fails in earnest, or reads its own work and checks for itself.
        let Ok((results, _)) = self.lower(node, inputs, &Recorder::new()) else { return Ok(()) };
        for result in results {
            let len = limits::ELEMENTS.check_shape(result.data.shape())?;
            if node.stage == Stage::Constant {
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
            is_on_host: node.stage == Stage::Constant,
            guards: RefCell::default(),
        };
        let results = node.operator.lower(&call)?;
        let wanted = node.outputs.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
        require!(wanted <= results.len(), "it has {wanted} outputs, and gives {}", results.len());
        Ok((results, call.guards.into_inner()))
    }
}
