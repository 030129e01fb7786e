//! Turning expressions into plans.
//!
//! An expression with reductions becomes one pass when the reduced axes are last and short enough.
//! Otherwise each reduction is a pass of its own. The bits are the same either way.

use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::Arc;

use smallvec::SmallVec;

use super::expr::Term;
use super::{Expr, Operation};
use crate::error::Result;
use crate::plan::{Formula, LONGEST_ROW, Layout, Node, Operand, Plan, Reduce, ReduceOp, Rows};
use crate::tensor::{
    ByteTensor, Element, Shape, Storage, Tensor, TypedTensor, Width, element_count,
};

impl Operation<'_> {
    /// `expr`, which has no reductions, at each position of `shape`.
    pub(super) fn map<T: Element>(self, shape: &[usize], expr: &Expr) -> Result<TypedTensor<T>> {
        element_count(self.name, shape)?;
        let Compiled { formula, inputs, .. } = Compiled::new(expr, lane_of::<T>(expr), shape, None);
        self.run(shape, &inputs, |_| Ok(Plan::Map(formula, T::WIDTH)))
    }

    /// As [`map`](Self::map), without a copy if `expr` is just a tensor of `shape`.
    pub(super) fn stored<T: Element>(self, shape: &[usize], expr: &Expr) -> Result<TypedTensor<T>> {
        let whole = match &*expr.term {
            Term::Read(view) => view.as_tensor(shape),
            _ => None,
        };
        whole.map_or_else(|| self.map(shape, expr), Ok)
    }

    /// As [`map`](Self::map), keeping the low `width` bits of each value, packed.
    pub(super) fn map_packed(
        self,
        shape: &[usize],
        width: Width,
        expr: &Expr,
    ) -> Result<ByteTensor> {
        let bytes = width.bytes(element_count(self.name, shape)?);
        let Compiled { formula, inputs, .. } =
            Compiled::new(expr, lane_of::<u8>(expr), shape, None);
        self.run(&[bytes], &inputs, |_| Ok(Plan::Map(formula, width)))
    }

    /// `expr` over `shape`, with its reductions along `axes`, which ascend. If it has one value for
    /// each row, those axes have length 1 in the result.
    pub(super) fn along<T: Element>(
        self,
        shape: &[usize],
        axes: &[usize],
        expr: &Expr,
    ) -> Result<TypedTensor<T>> {
        let len = element_count(self.name, shape)?;
        let mut reduced = Shape::from(shape);
        axes.iter().for_each(|&axis| reduced[axis] = 1);
        let result = if is_per_row(expr) == Some(true) { &reduced } else { shape };

        let row_len: usize = axes.iter().map(|&axis| shape[axis]).product();
        let first = axes.first().map_or(shape.len(), |&axis| axis);
        let short_last_axes =
            row_len <= LONGEST_ROW && reduced[first..].iter().all(|&len| len == 1);
        if result.contains(&0) || (len > 0 && short_last_axes) {
            let Compiled { formula, inputs, .. } =
                Compiled::new(expr, lane_of::<T>(expr), shape, None);
            return self.run(result, &inputs, |_| Ok(Plan::Rows(Rows { formula, row_len })));
        }
        match T::WIDTH.is_wide() {
            true => Passes::<f64>::new(self, shape, axes, &reduced).run(result, expr),
            false => Passes::<f32>::new(self, shape, axes, &reduced).run(result, expr),
        }
    }

    /// The sum of `expr` over all but the last `kept` axes of `shape`, in the shape of those.
    pub(super) fn sum_leading(self, shape: &[usize], kept: usize, expr: &Expr) -> Result<Tensor> {
        let leading: Shape = (0..shape.len() - kept).collect();
        self.along::<f32>(shape, &leading, &expr.sum())?.reshape(&shape[leading.len()..])
    }
}

/// The lanes on which `expr` is evaluated, for a result of `T`.
fn lane_of<T: Element>(expr: &Expr) -> Width {
    if expr.is_wide || T::WIDTH.is_wide() { Width::Bits64 } else { Width::Bits32 }
}

/// Whether `expr` has one value for each row, or `None` if it is constant.
fn is_per_row(expr: &Expr) -> Option<bool> {
    match &*expr.term {
        Term::Constant(_) => None,
        Term::Read(_) | Term::Position(_) => Some(false),
        Term::Reduce(..) => Some(true),
        Term::Apply(_, arguments) => {
            let mut per_row = arguments.iter().filter_map(is_per_row);
            Some(per_row.next()? && per_row.all(|per_row| per_row))
        }
    }
}

/// Evaluates an expression's reductions one by one.
struct Passes<'a, Lane> {
    op: Operation<'a>,
    shape: &'a [usize],
    axes: &'a [usize],
    reduced: &'a [usize],
    done: Vec<(*const Term, Expr)>,
    /// The type of the tensors between passes.
    lane: PhantomData<Lane>,
}

impl<'a, Lane: Element> Passes<'a, Lane> {
    fn new(op: Operation<'a>, shape: &'a [usize], axes: &'a [usize], reduced: &'a [usize]) -> Self {
        Self { op, shape, axes, reduced, done: Vec::new(), lane: PhantomData }
    }

    fn run<T: Element>(mut self, result: &[usize], expr: &Expr) -> Result<TypedTensor<T>> {
        match &*expr.term {
            Term::Reduce(reduction, argument) => self.reduce(*reduction, argument),
            _ => self.op.map(result, &self.without_reductions(expr)?),
        }
    }
    /// `expr` with tensors in place of its reductions.
    fn without_reductions(&mut self, expr: &Expr) -> Result<Expr> {
        if let Some((_, known)) = self.done.iter().find(|(term, _)| *term == Rc::as_ptr(&expr.term))
        {
            return Ok(known.clone());
        }
        let result = match &*expr.term {
            Term::Reduce(reduction, argument) => {
                (&self.reduce::<Lane>(*reduction, argument)?).into()
            }
            Term::Apply(op, arguments) => {
                let per_element = is_per_row(expr) == Some(false);
                let arguments = arguments.iter().map(|argument| {
                    let rewritten = self.without_reductions(argument)?;
                    // A subexpression that is constant along a row is computed once for the row.
                    let is_step = matches!(*argument.term, Term::Apply(..));
                    if per_element && is_step && is_per_row(argument) == Some(true) {
                        return Ok((&self.op.map::<Lane>(self.reduced, &rewritten)?).into());
                    }
                    Ok(rewritten)
                });
                Expr::apply(*op, arguments.collect::<Result<Vec<_>>>()?)
            }
            _ => expr.clone(),
        };
        self.done.push((Rc::as_ptr(&expr.term), result.clone()));
        Ok(result)
    }

    fn reduce<T: Element>(
        &mut self,
        reduction: ReduceOp,
        argument: &Expr,
    ) -> Result<TypedTensor<T>> {
        let op = self.op;
        let shape = self.shape;
        let axes = self.axes;
        let argument = self.without_reductions(argument)?;
        // Permutes the domain to `[outer, len, inner]`: the reduced axes move next to the last of
        // them.
        let split = axes.last().map_or(0, |axis| axis + 1);
        let before = (0..split).filter(|axis| !axes.contains(axis));
        let order: Shape =
            before.clone().chain(axes.iter().copied()).chain(split..shape.len()).collect();
        let outer: usize = before.map(|axis| shape[axis]).product();
        let inner: usize = shape[split..].iter().product();
        let len: usize = axes.iter().map(|&axis| shape[axis]).product();
        let compiled = Compiled::new(&argument, Lane::WIDTH, shape, Some(&order));
        if outer * len * inner == 0 {
            compiled.inputs.iter().flatten().try_for_each(|storage| storage.check())?;
            return op.map(self.reduced, &reduction.identity().into());
        }
        let level =
            |Compiled { formula, inputs, .. }: Compiled, len: usize| -> Result<TypedTensor<Lane>> {
                let reduce = Reduce { formula, reduction, outer, len, inner };
                op.run(&[outer, reduce.chunks(), inner], &inputs, |_| Ok(Plan::Reduce(reduce)))
            };
        let mut partial = level(compiled, len)?;
        while let [_, len @ (2..), _] = *partial.shape() {
            let chunks = Expr::from(&partial);
            partial = level(Compiled::new(&chunks, Lane::WIDTH, partial.shape(), None), len)?;
        }
        Ok(TypedTensor::from_storage(self.reduced, partial.storage().clone()))
    }
}

/// A formula and the inputs that it reads.
struct Compiled<'a> {
    formula: Formula,
    inputs: SmallVec<[Option<&'a Arc<Storage>>; 8]>,
    /// For each term met so far: its address, whether it is broadcast along its row, and its node.
    nodes: SmallVec<[(*const Term, bool, usize); 16]>,
}

impl<'a> Compiled<'a> {
    /// Over `shape`, with its axes taken in `order` if there is one.
    fn new(expr: &'a Expr, lane: Width, shape: &[usize], order: Option<&[usize]>) -> Self {
        let mut formula = Formula { len: shape.iter().product(), ..Formula::default() };
        formula.body.lane = lane;
        let mut compiled = Self { formula, inputs: SmallVec::new(), nodes: SmallVec::new() };
        compiled.node(expr, false, &|layout| {
            let layout = layout.broadcast(shape);
            order.map(|order| layout.permuted(order)).unwrap_or(layout).coalesced()
        });
        compiled
    }

    fn node(
        &mut self,
        expr: &'a Expr,
        broadcast: bool,
        place: &dyn Fn(&Layout) -> Layout,
    ) -> usize {
        let term = Rc::as_ptr(&expr.term);
        if let Some(&(.., node)) =
            self.nodes.iter().find(|known| (known.0, known.1) == (term, broadcast))
        {
            return node;
        }
        let node = match &*expr.term {
            _ if broadcast => Node::Broadcast(self.node(expr, false, place)),
            Term::Read(view) => {
                self.inputs.push(view.storage.as_ref());
                let input = Some((self.inputs.len() - 1, view.width));
                self.operand(Operand { input, layout: place(&view.layout) })
            }
            Term::Position(layout) => self.operand(Operand { input: None, layout: place(layout) }),
            Term::Constant(literal) => {
                self.formula.constants.push(literal.at(self.formula.body.lane));
                Node::Constant(self.formula.constants.len() - 1)
            }
            Term::Reduce(reduction, argument) => {
                Node::Reduce(*reduction, self.per_element(argument, place))
            }
            Term::Apply(op, arguments) => {
                let mut nodes: SmallVec<[usize; 3]> =
                    arguments.iter().map(|argument| self.node(argument, false, place)).collect();
                let body = &self.formula.body;
                let varies = |&node: &usize| {
                    !body.per_row[node] && !matches!(body.nodes[node], Node::Constant(_))
                };
                if nodes.iter().any(varies) {
                    nodes = arguments
                        .iter()
                        .map(|argument| self.per_element(argument, place))
                        .collect();
                }
                Node::Apply(
                    *op,
                    std::array::from_fn(|index| *nodes.get(index).unwrap_or(&nodes[0])),
                )
            }
        };
        let index = self.formula.body.push(node);
        self.nodes.push((term, broadcast, index));
        index
    }

    fn per_element(&mut self, expr: &'a Expr, place: &dyn Fn(&Layout) -> Layout) -> usize {
        let node = self.node(expr, false, place);
        if self.formula.body.per_row[node] { self.node(expr, true, place) } else { node }
    }

    fn operand(&mut self, operand: Operand) -> Node {
        self.formula.operands.push(operand);
        Node::Operand(self.formula.operands.len() - 1)
    }
}
