//! What the samples have shown of a model's values.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};

use samebits::Backend;

use crate::array::Array;
use crate::data_type::DataType::Float32;
use crate::error::Result;
use crate::file::proto;
use crate::graph::Node;
use crate::scope::Scope;
use crate::term::Terms;

#[derive(Default)]
pub struct Survey {
    /// The numbers of the nodes that have run, each after those that it reads.
    pub order: Vec<usize>,
    has_run: HashSet<usize>,
    /// The least and the greatest of each `float32` value that depends on the inputs. They are NaN if it has been.
    pub ranges: HashMap<String, [f32; 2]>,
    /// The `float32` values that do not.
    pub weights: HashMap<String, Array>,
}

impl Survey {
    /// Takes in the values around `node`, which has just run, and which the file has as `written`.
    pub fn add(
        &mut self,
        backend: &dyn Backend,
        number: usize,
        written: &proto::Node,
        node: &Node,
        scope: &Scope,
    ) -> Result<()> {
        if self.has_run.insert(number) {
            self.order.push(number);
        }
        for (name, id) in written.input.iter().zip(&node.inputs) {
            let array = id.and_then(|id| scope.get(id));
            match array.filter(|array| array.data_type == Float32 && array.len() > 0) {
                Some(array) if !array.is_constant => self.widen(name, range(backend, array)?),
                Some(array) if array.has_fixed_shape && array.is_folded() => {
                    self.weights.insert(name.clone(), array.clone());
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn widen(&mut self, name: &str, [low, high]: [f32; 2]) {
        match self.ranges.entry(name.into()) {
            Entry::Occupied(mut known) if !low.is_nan() => {
                let [least, most] = *known.get();
                known.insert(if least.is_nan() {
                    [least; 2]
                } else {
                    [least.min(low), most.max(high)]
                });
            }
            entry => drop(entry.insert_entry([low, high])),
        }
    }
}

fn range(backend: &dyn Backend, array: &Array) -> Result<[f32; 2]> {
    let terms = Terms::new(backend);
    let values = terms.of(&Array::new(array.data.reshape(&[array.len()])?, Float32));
    let ends = terms.concat(&[values.min_over(&[0]), values.max_over(&[0])], 0);
    let ends = terms.finish(ends.array())?.0.read_doubles()?;
    Ok([ends[0] as f32, ends[1] as f32])
}
