//! The symbol table. A branch and a loop's body see the names around them, and a function does not.

use std::collections::HashMap;

use super::ValueId;
use crate::error::{Result, invalid, require};

/// The names of a graph, a branch or a function's body. `None` is an optional argument that is left out.
struct Block {
    names: HashMap<String, Option<ValueId>>,
    is_function: bool,
}

/// The values of one [`Graph`](super::Graph).
#[derive(Default)]
pub struct Frame {
    blocks: Vec<Block>,
    pub values: usize,
    /// Each value that it reads of the graph around it, and its own number for that.
    pub captures: Vec<[ValueId; 2]>,
    captured: HashMap<ValueId, ValueId>,
}

#[derive(Default)]
pub struct Names(Vec<Frame>);

impl Frame {
    fn fresh(&mut self) -> ValueId {
        self.values += 1;
        self.values - 1
    }

    fn capture(&mut self, outer: ValueId) -> ValueId {
        if !self.captured.contains_key(&outer) {
            let own = self.fresh();
            self.captured.insert(outer, own);
            self.captures.push([outer, own]);
        }
        self.captured[&outer]
    }
}

impl Names {
    fn frame(&mut self) -> &mut Frame {
        self.0.last_mut().expect("a graph is open")
    }

    pub fn open_graph(&mut self) {
        self.0.push(Frame::default());
        self.open_block(false);
    }

    pub fn close_graph(&mut self) -> Frame {
        self.0.pop().expect("a graph is open")
    }

    pub fn open_block(&mut self, is_function: bool) {
        self.frame().blocks.push(Block { names: HashMap::new(), is_function });
    }

    pub fn close_block(&mut self) {
        self.frame().blocks.pop();
    }

    /// A value with no name.
    pub fn fresh(&mut self) -> ValueId {
        self.frame().fresh()
    }

    pub fn bind(&mut self, name: &str, id: Option<ValueId>) -> Result<()> {
        let block = self.frame().blocks.last_mut().expect("a block is open");
        require!(
            block.names.insert(name.into(), id).is_none(),
            "the value {name:?} is defined twice"
        );
        Ok(())
    }

    pub fn define(&mut self, name: &str) -> Result<ValueId> {
        let id = self.fresh();
        self.bind(name, Some(id)).map(|()| id)
    }

    /// An empty name is ONNX's way to leave out an optional input.
    pub fn find(&mut self, name: &str) -> Result<Option<ValueId>> {
        if name.is_empty() {
            return Ok(None);
        }
        let blocks = self
            .0
            .iter()
            .enumerate()
            .flat_map(|(depth, frame)| frame.blocks.iter().map(move |block| (depth, block)));
        let last =
            blocks.rev().find(|(_, block)| block.is_function || block.names.contains_key(name));
        let found = last.and_then(|(depth, block)| Some((depth, *block.names.get(name)?)));
        let (depth, id) = found.ok_or_else(|| invalid!("nothing defines the value {name:?}"))?;
        Ok(id.map(|id| self.0[depth + 1..].iter_mut().fold(id, |id, frame| frame.capture(id))))
    }
}
