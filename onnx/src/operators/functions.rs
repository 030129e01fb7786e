//! Functions of floats, activations and softmax.

use samebits::{Activation, Backend, KernelError, Tensor, TensorOps};

use super::Call;
use super::arithmetic::{MAX, integer};
use crate::array::{Array, with_common_layout};
use crate::error::Result;

fn mapped(
    call: &Call,
    function: impl FnOnce(&Tensor) -> Result<Tensor, KernelError>,
) -> Result<Array> {
    let x = call.input(0)?;
    Ok(x.with_data(function(&x.floats()?)?))
}

pub fn of_floats(call: &Call, function: fn(&dyn Backend, &Tensor) -> Tensor) -> Result<Array> {
    mapped(call, |x| Ok(function(call.backend, x)))
}

pub fn activation(call: &Call, activation: Activation) -> Result<Array> {
    mapped(call, |x| call.backend.activate(x, activation))
}

pub fn relu(call: &Call) -> Result<Array> {
    match call.input(0)? {
        x if x.data_type.is_integer() => MAX.apply(call, x, &integer(0, x)?),
        _ => of_floats(call, |backend, x| backend.relu(x)),
    }
}

pub fn gelu(call: &Call) -> Result<Array> {
    let forms = [("none", Activation::GeluErf), ("tanh", Activation::GeluTanh)];
    activation(call, call.attributes.choice("approximate", &forms)?)
}

pub fn swish(call: &Call) -> Result<Array> {
    let backend = call.backend;
    match call.attributes.float_or("alpha", 1.0)? {
        1.0 => activation(call, Activation::Silu),
        alpha => mapped(call, |x| backend.mul(x, &backend.sigmoid(&backend.mul_scalar(x, alpha)))),
    }
}

pub fn hard_sigmoid(call: &Call) -> Result<Array> {
    let backend = call.backend;
    let attributes = call.attributes;
    let alpha = attributes.float_or("alpha", 0.2)?;
    let beta = attributes.float_or("beta", 0.5)?;
    let [beta, zero, one] = &[beta, 0.0, 1.0].map(Tensor::scalar);
    mapped(call, |x| backend.clamp(&backend.add(&backend.mul_scalar(x, alpha), beta)?, zero, one))
}

pub fn prelu(call: &Call) -> Result<Array> {
    let both = with_common_layout(call.backend, &[call.input(0)?, call.input(1)?])?;
    Ok(both[0].with_data(call.backend.prelu(&both[0].floats()?, &both[1].floats()?)?))
}

pub fn softmax(
    call: &Call,
    kernel: fn(&dyn Backend, &Tensor, usize) -> Result<Tensor, KernelError>,
) -> Result<Array> {
    let backend = call.backend;
    let x = call.input(0)?;
    let along =
        |x: &Array, axis| Ok(x.with_data(kernel(backend, &x.floats()?, x.storage_axis(axis))?));
    if call.opset >= 13 {
        return along(x, call.axis(-1, x.rank())?);
    }
    // Until opset 13 all the axes from this one on were a single row.
    let shape = x.shape();
    let axis = call.axis(1, x.rank())?;
    let rows: Result<Array> = along(
        &x.reshaped(backend, &[&shape[..axis], &[shape[axis..].iter().product()]].concat())?,
        axis,
    );
    rows?.reshaped(backend, &shape)
}
