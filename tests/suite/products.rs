//! Batched products and the gradients of a linear layer, against the rank-2 product.

use samebits::{BackwardOps, CpuBackend, Tensor};

use crate::compare::{check_each, on_cpu, ones, same_bits};
use crate::edge_cases::{filled, gives};
use crate::equivalences::cases_of;
use crate::errors::{refused, set, shaped};
use crate::table::Case;

#[test]
fn a_batched_product_of_two_matrices_is_the_core_s_however_they_are_stored() {
    check_each(cases_of(&["matmul_2d"]), |case| {
        let (expected, mut general) = (on_cpu(case), case.clone().for_op("batched_matmul"));
        same_bits(Ok(on_cpu(&general)), &expected)?;
        for name in ["lhs", "rhs"] {
            let stored = case.tensor(name).transpose_2d().unwrap();
            general = general.with(name, stored).set(&format!("transpose_{name}"), true);
            same_bits(Ok(on_cpu(&general)), &expected)?;
        }
        Ok(())
    });
    check_each(cases_of(&["matmul_backward"]), |case| {
        same_bits(Ok(on_cpu(&case.clone().for_op("batched_matmul_backward"))), &on_cpu(case))
    });
}

#[test]
fn a_linear_layer_s_gradients_are_those_of_its_product_and_its_bias() {
    let as_matrix = |tensor: &Tensor| {
        let (columns, rows) = tensor.shape().split_last().unwrap();
        tensor.reshape([rows.iter().product(), *columns]).unwrap()
    };
    check_each(cases_of(&["linear_backward"]), |case| {
        let (upstream, input) = (as_matrix(case.tensor("upstream")), case.tensor("input"));
        let (rows, weight) = CpuBackend
            .matmul_backward(&upstream, &as_matrix(input), case.tensor("weight"))
            .unwrap();
        let bias = CpuBackend.bias_backward(&upstream).unwrap();
        let expected = [rows.reshape(input.shape()).unwrap(), weight, bias];
        same_bits(Ok(on_cpu(case)), &expected.map(Into::into))
    });
}

#[test]
fn an_operand_that_an_empty_batch_stretches_has_a_zero_gradient() {
    let case = Case::new("batched_matmul").with("lhs", ones(&[0, 2, 3]));
    let case = case.with("rhs", ones(&[1, 3, 4])).with("upstream", ones(&[0, 2, 4]));
    gives(case.clone(), [ones(&[0, 2, 4])]);
    gives(case.for_op("batched_matmul_backward"), [ones(&[0, 2, 3]), filled(&[1, 3, 4], 0.0)]);
}

#[test]
fn bad_arguments() {
    for name in ["batched_matmul/plain", "batched_matmul_backward/plain"] {
        refused([
            (shaped(name, "lhs", &[]), ["lhs", "", "[]"]),
            (shaped(name, "rhs", &[]), ["rhs", "", "[]"]),
            (shaped(name, "rhs", &[2, 6, 4]), ["rhs", "5", "6"]),
            (shaped(name, "rhs", &[6]), ["rhs", "5", "6"]),
            (shaped(name, "rhs", &[7, 5, 4]), ["rhs", "2", "7"]),
            (set(name, "transpose_lhs", true), ["rhs", "3", "5"]),
        ]);
    }
    refused([
        (shaped("linear_backward/tokens", "input", &[]), ["input", "", "[]"]),
        (shaped("linear_backward/tokens", "weight", &[12, 18]), ["weight", "11", "12"]),
    ]);
}
