//! The many ways in which a message can hold a tensor's values.

use std::borrow::Cow;

use samebits::{CpuBackend, IndexTensor, MaskTensor, ScatterMode, Tensor, TypedTensor, bf16, f16};

use super::{ModelFolder, proto};
use crate::array::{Array, Data, lengths};
use crate::data_type::DataType;
use crate::error::{Result, require};
use crate::limits;
use crate::term::Terms;

pub fn dense(tensor: &proto::Tensor, folder: &ModelFolder) -> Result<Array> {
    let data_type = DataType::from_code(tensor.data_type.into())?;
    let shape = lengths(&tensor.dims, "its shape")?;
    let bytes = raw_data(tensor, folder)?;
    Ok(Array::new(decode(&bytes, data_type, &shape, shape.iter().product())?, data_type).constant())
}

/// Its values as `raw_data` holds them, wherever they are.
pub fn raw_data<'a>(tensor: &'a proto::Tensor, folder: &ModelFolder) -> Result<Cow<'a, [u8]>> {
    let data_type = DataType::from_code(tensor.data_type.into())?;
    let shape = lengths(&tensor.dims, "its shape")?;
    let len = limits::ELEMENTS.check_shape(&shape)?;
    let size = (len as u64 * data_type.bits() as u64).div_ceil(8) as usize;
    let bytes: Cow<[u8]> = match &tensor.raw_data {
        _ if tensor.data_location == 1 => folder.read(&tensor.external_data, size)?.into(),
        Some(raw) if !raw.is_empty() => raw[..].into(),
        _ => listed(tensor, data_type).into(),
    };
    let found = bytes.len();
    require!(found == size, "{data_type} {shape:?} needs {size} bytes, but there are {found}");
    Ok(bytes)
}

/// The typed fields as raw bytes. An `int32` entry holds one narrower value, or one packed byte.
fn listed(tensor: &proto::Tensor, data_type: DataType) -> Vec<u8> {
    fn join<T: Copy, const N: usize>(
        values: &[T],
        bytes: fn(T) -> [u8; N],
        width: usize,
    ) -> Vec<u8> {
        values.iter().flat_map(|&value| bytes(value).into_iter().take(width)).collect()
    }
    let width = data_type.bits().div_ceil(8);
    match data_type {
        DataType::Float32 => join(&tensor.float_data, f32::to_le_bytes, width),
        DataType::Float64 => join(&tensor.double_data, f64::to_le_bytes, width),
        DataType::Int64 => join(&tensor.int64_data, i64::to_le_bytes, width),
        DataType::Uint32 | DataType::Uint64 => join(&tensor.uint64_data, u64::to_le_bytes, width),
        _ => join(&tensor.int32_data, i32::to_le_bytes, width),
    }
}

fn decode(bytes: &[u8], data_type: DataType, shape: &[usize], len: usize) -> Result<Data> {
    fn each<T, const N: usize>(bytes: &[u8], value: impl Fn([u8; N]) -> T) -> Vec<T> {
        bytes.as_chunks().0.iter().map(|&chunk| value(chunk)).collect()
    }
    let floats = |values| Ok(Tensor::from_vec(shape, values)?.into());
    let ints = |values| Ok(IndexTensor::from_vec(shape, values)?.into());
    let longs = |values: Vec<i64>| Ok(TypedTensor::from_vec(shape, values)?.into());
    let wrap = |bits: u32| data_type.wrap(bits.into()) as i32;
    match data_type {
        DataType::Float32 => floats(each(bytes, f32::from_le_bytes)),
        DataType::Float16 => floats(each(bytes, |half| f16::from_le_bytes(half).to_f32())),
        DataType::Bfloat16 => floats(each(bytes, |half| bf16::from_le_bytes(half).to_f32())),
        DataType::Float64 => {
            Ok(TypedTensor::from_vec(shape, each(bytes, f64::from_le_bytes))?.into())
        }
        DataType::Bool => Ok(MaskTensor::from_vec(shape, each(bytes, |[byte]| byte != 0))?.into()),
        DataType::Int32 => ints(each(bytes, i32::from_le_bytes)),
        DataType::Int16 | DataType::Uint16 => {
            ints(each(bytes, |half| wrap(u16::from_le_bytes(half).into())))
        }
        DataType::Uint32 => longs(each(bytes, |word| u32::from_le_bytes(word).into())),
        DataType::Int64 | DataType::Uint64 => longs(each(bytes, i64::from_le_bytes)),
        _ => {
            let bits = data_type.bits();
            let code = |index: usize| bytes[index / (8 / bits)] >> (index % (8 / bits) * bits);
            ints((0..len).map(|index| wrap(code(index).into())).collect())
        }
    }
}

/// Decodes a sparse tensor to a dense array.
pub fn sparse(tensor: &proto::SparseTensor, folder: &ModelFolder) -> Result<Array> {
    let values = dense(&tensor.values, folder)?;
    let indices = dense(&tensor.indices, folder)?;
    let shape = lengths(&tensor.dims, "its shape")?;
    let len = limits::HOST_LIST.check_shape(&shape)?;
    // Indices are offsets in row-major order, or else rows of coordinates.
    let indexed = if indices.rank() == 1 { vec![len] } else { shape.clone() };
    let terms = Terms::new(&CpuBackend);
    let zeros = terms.filled(&indexed, 0.0, values.data_type);
    let places = terms.of(&indices).reshape(&[values.len(), indexed.len()]);
    let dense = zeros.scatter_nd(places, terms.of(&values), ScatterMode::Replace).reshape(&shape);
    let dense = dense.contiguous().array();
    Ok(terms.finish(dense)?.0.constant())
}
