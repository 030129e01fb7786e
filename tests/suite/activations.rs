//! Activations: each route to one gives the same bits, and bad slopes are refused.

use crate::compare::{check_each, on_cpu, ones, same_bits, same_bits_everywhere};
use crate::edge_cases::{INF, NAN, on, vector};
use crate::equivalences::cases_of;
use crate::errors::{refused, shaped};
use crate::table::{ACTIVATIONS, Random};

/// Every kink, both tails, and values between.
fn samples() -> Vec<f32> {
    let marked = [NAN, INF, -INF, 3e38, -3e38, 60.0, -60.0, 0.0, 3.0, -3.0, 6.0];
    [&marked, Random::new(0).uniform(&[60], -9.0..9.0).data()].concat()
}

#[test]
fn an_activation_is_the_same_by_method_by_name_and_fused() {
    let column = vector(&samples()).reshape([1, samples().len(), 1]).unwrap();
    check_each(ACTIVATIONS, |&&(name, _)| {
        let named = on("activate", column.clone()).set("activation", name);
        let expected = on_cpu(&named);
        let method = named.clone().for_op(if name == "tanh" { "tanh_act" } else { name });
        same_bits(Ok(on_cpu(&method.set("slope", 0.2).set("alpha", 1.5))), &expected)?;
        // On the CPU alone: the golden cases already compile a GPU's product for each activation.
        let fused = named.for_op("linear_fused").with("weight", ones(&[1, 1]));
        same_bits(Ok(on_cpu(&fused)), &expected)
    });
}

#[test]
fn gradients_are_finite_wherever_their_input_is() {
    let input = Random::new(0).tensor_of(&[100_000], |random| f32::from_bits(random.bits() as u32));
    let case = on("activation_backward", input.clone()).with("upstream", ones(input.shape()));
    check_each(ACTIVATIONS, |&&(name, _)| {
        let slopes = on_cpu(&case.clone().set("activation", name))[0].numbers();
        let mut pairs = input.data().iter().zip(slopes);
        match pairs.find(|(x, slope)| x.is_finite() && !slope.is_finite()) {
            Some((x, slope)) => Err(format!("the slope at {x:e} is {slope}")),
            None => Ok(()),
        }
    });
}

#[test]
fn the_core_relu_gradient_is_the_general_one() {
    check_each(cases_of(&["relu_backward"]), |case| {
        let general = case.clone().for_op("activation_backward").set("activation", "relu");
        same_bits(Ok(on_cpu(&general)), &on_cpu(case))
    });
}

#[test]
fn prelu_with_one_slope_is_leaky_relu() {
    let input = vector(&[samples(), vec![-0.0]].concat());
    let leaky = on("leaky_relu", input.clone()).set("slope", 0.2);
    let prelu = on("prelu", input).with("slope", vector(&[0.2]));
    same_bits_everywhere(&prelu, &on_cpu(&leaky)).unwrap();
}

#[test]
fn slopes_that_do_not_broadcast_to_the_input() {
    for name in ["prelu/channels", "prelu_backward/channels"] {
        refused([
            (shaped(name, "slope", &[3]), ["slope", "[2, 3, 4, 5]", "[3]"]),
            (shaped(name, "slope", &[2, 1, 1, 1, 5]), ["slope", "[2, 3, 4, 5]", "[2, 1, 1, 1, 5]"]),
        ]);
    }
}
