//! ⟨f(x), dy⟩ = ⟨x, gradient(dy)⟩ wherever `f` is linear in `x`, or is a maximum.
//!
//! The reference shares each operation's lowering, so this is what checks a gradient at the sweeps'
//! sizes, where golden files would be too large.

use crate::compare::{check_each, on_cpu};
use crate::sweeps;
use crate::table::{Case, Value};

/// The forward operation, and the input whose gradient each output is, if the law holds for it.
fn forward_of(op: &str) -> Option<(&str, &'static [Option<&'static str>])> {
    const FAMILIES: [&str; 9] = [
        "conv_",
        "depthwise_",
        "unfold",
        "pixel_",
        "interpolate",
        "grid_sample",
        "roi_align",
        "max_pool",
        "avg_pool",
    ];
    let forward = op.strip_suffix("_backward")?;
    Some(match forward {
        "separable_conv" => {
            (forward, &[Some("input"), Some("depthwise_kernel"), None, Some("pointwise_kernel")])
        }
        "deformable_conv" => (forward, &[Some("input"), Some("kernel"), None, None, Some("mask")]),
        "grid_sample_grid" => return None,
        _ if !FAMILIES.iter().any(|family| forward.contains(family)) => return None,
        _ => match forward.strip_suffix("_weight") {
            Some(forward) => (forward, &[Some("kernel")]),
            None => (forward.trim_end_matches("_input"), &[Some("input")]),
        },
    })
}

/// The sum of the products, and of their magnitudes.
fn dot(a: &Value, b: &Value) -> (f64, f64) {
    assert_eq!(a.shape(), b.shape());
    let products = a.numbers().into_iter().zip(b.numbers()).map(|(a, b)| a * b);
    // A max pool gives -inf for a window that misses the input, and no gradient.
    let finite = products.filter(|product| product.is_finite());
    finite.fold((0.0, 0.0), |(sum, size), product| (sum + product, size + product.abs()))
}

#[test]
fn a_gradient_is_the_adjoint_of_its_operation() {
    // A chain of 256 roundings wanders by about 16 of them.
    const ROUNDING: f64 = 16.0 / (1 << 24) as f64;
    let cases = sweeps::ordinary().into_iter().filter(|case| forward_of(&case.op).is_some());
    check_each(cases, |case: &Case| {
        let (op, arguments) = forward_of(&case.op).unwrap();
        let mut forward = case.clone().for_op(op);
        forward.inputs.retain(|name, _| !name.ends_with("bias"));
        let (expected, size) = dot(&on_cpu(&forward)[0], case.input("upstream"));
        for (gradient, name) in on_cpu(&forward.for_op(&case.op)).iter().zip(arguments) {
            let Some(name) = name else { continue };
            let (found, other_size) = dot(gradient, case.input(name));
            if (found - expected).abs() > ROUNDING * (size + other_size) {
                return Err(format!("through {name} the product is {found}, not {expected}"));
            }
        }
        Ok(())
    });
}
