//! What a plan reads: the type and the extent of each of its inputs.

use smallvec::{SmallVec, smallvec};

use super::{
    Axis, Blend, Channel, Contraction, DotKind, EpilogueOperand, Formula, Gemm, Keep, Layout, Plan,
    PoolKind, Rule, Scatter, Update,
};
use crate::tensor::Width;

/// How a plan takes the elements of a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ElementType {
    Float(Width),
    Integer(Width),
    /// Moved as they are, packed from smaller elements, or given a meaning by a formula's steps.
    Bits(Width),
}

const F32: ElementType = ElementType::Float(Width::Bits32);
const I32: ElementType = ElementType::Integer(Width::Bits32);
const BYTES: ElementType = ElementType::Bits(Width::Bits8);
const WORDS: ElementType = ElementType::Bits(Width::Bits32);

impl ElementType {
    pub fn width(self) -> Width {
        match self {
            Self::Float(width) | Self::Integer(width) | Self::Bits(width) => width,
        }
    }

    /// Whether what one plan wrote as `self` may be read by another as `read`.
    pub fn may_be_read_as(self, read: Self) -> bool {
        self == read || matches!(self, Self::Bits(_)) || matches!(read, Self::Bits(_))
    }
}

/// The addresses `start..end` in a buffer. Its integers are wide enough that no plan overflows them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    pub start: i128,
    pub end: i128,
}

impl Extent {
    pub const EMPTY: Self = Self { start: 0, end: 0 };

    /// Of a dense array.
    pub fn dense(shape: &[usize]) -> Self {
        let end = shape.iter().fold(1_i128, |count, &len| count.saturating_mul(len as i128));
        Self { start: 0, end }
    }

    /// Of the addresses `offset + Σ coordinate × stride`.
    pub fn strided(offset: usize, axes: impl IntoIterator<Item = Axis>) -> Self {
        let mut extent = Self { start: offset as i128, end: offset as i128 + 1 };
        for Axis { len, stride } in axes {
            if len == 0 {
                return Self::EMPTY;
            }
            let reach = (len as i128 - 1).saturating_mul(stride as i128);
            extent.start = extent.start.saturating_add(reach.min(0));
            extent.end = extent.end.saturating_add(reach.max(0));
        }
        extent
    }

    pub fn of(layout: &Layout) -> Self {
        Self::strided(layout.offset, layout.axes.iter().copied())
    }

    pub fn is_within(self, len: usize) -> bool {
        self.start >= 0 && self.end <= len as i128
    }
}

/// One of a plan's uses of an input.
#[derive(Clone, Copy, Debug)]
pub struct Read {
    pub input: usize,
    pub element: ElementType,
    pub extent: Extent,
}

type Reads = SmallVec<[Read; 8]>;

fn dense(input: usize, element: ElementType, shape: &[usize]) -> Read {
    Read { input, element, extent: Extent::dense(shape) }
}

fn axis(len: usize, stride: usize) -> Axis {
    Axis { len, stride: stride.cast_signed() }
}

impl Plan {
    pub fn output_type(&self) -> ElementType {
        match self {
            Self::Pool(pool) if pool.kind == PoolKind::ArgMax => I32,
            Self::Pool(pool) if pool.kind != PoolKind::ByteMax => F32,
            Self::Gather(gather) => gather.blend.element(),
            Self::Scatter(scatter) => scatter.element(),
            Self::TopK(_) | Self::Suppress(_) => I32,
            Self::Fft(fft) => ElementType::Float(fft.lane),
            _ => ElementType::Bits(self.output().1),
        }
    }

    /// Every use that it makes of its inputs.
    pub fn reads(&self) -> Reads {
        match self {
            Self::Map(formula, _) => formula.reads(),
            Self::Rows(rows) => rows.formula.reads(),
            Self::Reduce(reduce) => reduce.formula.reads(),
            Self::StridedCopy(copy) => {
                let element = ElementType::Bits(copy.width);
                let extents = copy.regions.iter().map(|region| Extent::of(&region.from));
                extents.enumerate().map(|(input, extent)| Read { input, element, extent }).collect()
            }
            Self::Contraction(contraction) => contraction.reads(),
            Self::ByteContraction(plan) => {
                let residual = plan.has_residual().then(|| dense(2, BYTES, &[plan.len]));
                operand_reads(&plan.gemms, BYTES).chain(residual).collect()
            }
            Self::Attention(plan) => {
                let extents = plan.inputs().map(Extent::of).enumerate();
                extents.map(|(input, extent)| Read { input, element: F32, extent }).collect()
            }
            Self::Recode(plan) => {
                let inputs = 0..=usize::from(plan.recoding.sum.is_some());
                inputs.map(|input| dense(input, BYTES, &[plan.len])).collect()
            }
            Self::Pool(pool) => {
                let [depth, height, width] = pool.axes.each_ref().map(|axis| axis.input);
                let shape = [pool.images, depth, height, width, pool.channels];
                let element = if pool.kind == PoolKind::ByteMax { BYTES } else { F32 };
                let mut reads: Reads = smallvec![dense(0, element, &shape)];
                if pool.kind == PoolKind::Route {
                    reads.push(dense(1, I32, &shape));
                }
                reads
            }
            Self::Gather(gather) => {
                let extent = Extent::of(&gather.source());
                let table = [gather.taps, gather.tables(), gather.rows];
                let mut reads: Reads = smallvec![
                    Read { input: 0, element: gather.blend.element(), extent },
                    dense(1, I32, &table),
                ];
                match gather.blend {
                    Blend::Copy(_) => {}
                    Blend::Weighted => reads.push(dense(2, F32, &table)),
                    Blend::FixedPoint => reads.push(dense(2, I32, &table)),
                }
                reads
            }
            Self::Scatter(scatter) => {
                let element = scatter.element();
                let table = [scatter.taps, scatter.tables(), scatter.rows];
                let mut reads: Reads = smallvec![
                    dense(0, element, &[scatter.outer, scatter.rows, scatter.inner]),
                    dense(1, I32, &table),
                ];
                if scatter.update == Update::Weighted {
                    reads.push(dense(2, F32, &table));
                }
                if scatter.continues {
                    let shape = [scatter.outer, scatter.destinations, scatter.inner];
                    reads.push(dense(reads.len(), element, &shape));
                }
                reads
            }
            Self::Scan(scan) => {
                let element = if scan.integer {
                    ElementType::Integer(scan.lane)
                } else {
                    ElementType::Float(scan.lane)
                };
                let mut reads: Reads =
                    smallvec![dense(0, element, &[scan.outer, scan.len, scan.inner])];
                if scan.keeps == Keep::Sums && scan.chunks() > 1 {
                    reads.push(dense(1, element, &[scan.outer, scan.chunks(), scan.inner]));
                }
                reads
            }
            Self::TopK(top_k) => smallvec![dense(0, I32, &[top_k.rows, top_k.len])],
            Self::Fft(fft) => {
                let element = ElementType::Float(fft.lane);
                smallvec![
                    dense(0, element, &fft.shape_of(fft.input)),
                    dense(1, element, &[fft.len, 2])
                ]
            }
            Self::Resample(plan) => {
                let element = ElementType::Integer(Width::Bits8);
                let read = |channel: &Channel| Read {
                    input: channel.input,
                    element,
                    extent: Extent::of(&channel.layout),
                };
                let table = plan.table_input();
                let floats =
                    plan.normalises.then(|| dense(table + 1, F32, &[plan.output_channels(), 256]));
                plan.channels
                    .iter()
                    .map(read)
                    .chain([dense(table, I32, &plan.table_shape())])
                    .chain(floats)
                    .collect()
            }
            Self::Suppress(plan) => {
                let classes = plan.by_class.then(|| dense(2, I32, &[plan.images, plan.len]));
                let floats = [
                    dense(0, F32, &[plan.images, plan.len, 4]),
                    dense(1, F32, &[plan.lists(), plan.len]),
                ];
                floats.into_iter().chain(classes).collect()
            }
            Self::Check(check) => {
                let is_float = matches!(
                    check.rule,
                    Rule::Whole { float: true, .. } | Rule::Range | Rule::NotNegative
                );
                smallvec![dense(0, if is_float { F32 } else { I32 }, &[check.len])]
            }
        }
    }
}

impl Blend {
    fn element(self) -> ElementType {
        match self {
            Self::Copy(width) => ElementType::Bits(width),
            Self::Weighted => F32,
            Self::FixedPoint => ElementType::Integer(Width::Bits8),
        }
    }
}

impl Scatter {
    fn element(&self) -> ElementType {
        if self.update == Update::Weighted { F32 } else { ElementType::Bits(self.lane) }
    }
}

impl Formula {
    fn reads(&self) -> Reads {
        let reads = self.operands.iter().filter_map(|operand| {
            let (input, width) = operand.input?;
            let extent = Extent::of(&operand.layout);
            Some(Read { input, element: ElementType::Bits(width), extent })
        });
        reads.collect()
    }
}

impl Contraction {
    fn reads(&self) -> Reads {
        let element = match self.dot {
            DotKind::F32 | DotKind::F64 => ElementType::Float(self.dot.width()),
            DotKind::I64 => ElementType::Integer(self.dot.width()),
        };
        let mut reads: Reads = operand_reads(&self.gemms, element).collect();
        reads.extend(self.epilogue.operands().filter_map(|operand| match operand {
            EpilogueOperand::Constant(_) => None,
            EpilogueOperand::PerChannel(input) => Some(dense(2 + input, WORDS, &[self.channels])),
            EpilogueOperand::PerElement(input) => Some(dense(2 + input, WORDS, &[self.len])),
        }));
        reads
    }
}

fn operand_reads(gemms: &[Gemm], element: ElementType) -> impl Iterator<Item = Read> {
    gemms.iter().flat_map(move |gemm| {
        [(0, gemm.lhs_extent()), (1, gemm.rhs_extent())].map(|(input, extent)| Read {
            input,
            element,
            extent,
        })
    })
}

impl Gemm {
    /// Kernels read no tap that falls outside an image, so the windows play no part in this.
    fn lhs_extent(&self) -> Extent {
        let [depth, height, width] = self.lhs.axes.map(|axis| axis.input);
        let pixels = Extent::dense(&[self.lhs.images, depth, height, width]).end;
        let pixels = axis(pixels.try_into().unwrap_or(usize::MAX), self.lhs.pitch);
        let axes = self.batch_axes(0).chain([pixels, axis(self.lhs.channels, 1)]);
        Extent::strided(self.lhs.offset, axes)
    }

    fn rhs_extent(&self) -> Extent {
        let axes = self.batch_axes(1).chain(self.rhs.axes.iter().copied()).chain([self.columns]);
        Extent::strided(self.rhs.offset, axes)
    }
}
