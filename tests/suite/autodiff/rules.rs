//! Every operation's gradient rule, against `tests/golden/rules.py`.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use samebits::{
    Autodiff, BackwardOps, CpuBackend, KernelError, SafetensorsReader, Tensor, TensorOps,
};
use samebits_testing::recorded::Recorded;

use crate::backends::{self, ALWAYS_PARALLEL, threaded};
use crate::compare::{Tolerance, check_each, close, same_bits};
use crate::digests::Pinned;
use crate::golden;
use crate::reference::ReferenceBackend;
use crate::table::{self, Case, Outcome, Value};

static EXPECTED: LazyLock<SafetensorsReader> = LazyLock::new(|| {
    SafetensorsReader::from_bytes(include_bytes!("../../golden/rules.safetensors")).unwrap()
});

/// A gradient is a short sum of rounded terms, which may cancel in any one element.
const TOLERANCE: Tolerance = Tolerance { relative: 0.0, of_largest: 1e-5 };

/// What has float results, and no gradient for them: the results are constants.
const CONSTANT: [&str; 7] = [
    "calibrate",
    "clip_by_global_norm",
    "update_adamw",
    "update_moving_average",
    "update_running_stats",
    "update_sgd",
    "dequantize",
];

/// Arguments that are floats, but no variables.
const CONSTANT_ARGUMENTS: [&str; 5] =
    ["boxes", "class_weights", "fallback", "indices", "positive_weight"];

/// A complex tensor's parts along a last axis, and any other floats as `f32`.
fn as_floats(backend: &dyn BackwardOps, value: &Value) -> Option<Tensor> {
    let stacked = |parts: [Tensor; 2]| {
        let [re, im] = parts.map(|part| part.reshape([part.shape(), &[1]].concat()).unwrap());
        backend.concatenate(&[&re, &im], re.rank() - 1).unwrap()
    };
    Some(match value {
        Value::Float(tensor) => tensor.clone(),
        Value::F16(tensor) => backend.cast(tensor),
        Value::Bf16(tensor) => backend.cast(tensor),
        Value::F64(tensor) => backend.cast(tensor),
        Value::C64(tensor) => stacked([backend.real(tensor), backend.imag(tensor)]),
        Value::C128(tensor) => {
            stacked([backend.real(tensor), backend.imag(tensor)].map(|part| backend.cast(&part)))
        }
        _ => return None,
    })
}

/// The gradients, for the arguments `varied`, of the weighted sum that `rules.py` defines.
fn gradients(backend: &dyn BackwardOps, case: &Case, varied: &[&str]) -> Outcome {
    let mut case = case.clone();
    let mut parameters = Vec::new();
    for name in varied {
        let parameter = as_floats(backend, case.input(name)).unwrap().tracked();
        let shape = case.input(name).shape().to_vec();
        let part = |index| {
            let pairs = parameter.reshape([parameter.len() / 2, 2])?;
            backend
                .slice(&pairs, &[0, index], &[parameter.len() / 2, index + 1], &[1, 1])?
                .reshape(&shape)
        };
        case = match case.input(name) {
            Value::C64(_) => case.with(name, backend.complex(&part(0)?, &part(1)?)?),
            _ => case.with(name, parameter.clone()),
        };
        parameters.push(parameter);
    }
    let mut loss = Tensor::scalar(0.0);
    for (number, output) in table::run(backend, &case)?.iter().enumerate() {
        let Some(values) = as_floats(backend, output) else { continue };
        let weight = |index| (((index * 37 + 11 * number) % 23) as f32 - 10.5) / 8.0;
        let weights = Tensor::from_vec(values.shape(), (0..values.len()).map(weight).collect())?;
        loss = backend.add(&loss, &backend.sum_all(&backend.mul(&values, &weights)?))?;
    }
    Ok(backend.gradients(&loss, &parameters)?.into_iter().map(Value::from).collect())
}

/// The arguments of a case that PyTorch has given gradients for, and those.
fn expected(case: &Case) -> (Vec<&str>, Vec<Value>) {
    let stored = |name: &String| EXPECTED.read::<f32>(&format!("{}/{name}", case.name)).ok();
    case.inputs.keys().filter_map(|name| Some((name.as_str(), Value::from(stored(name)?)))).unzip()
}

/// Of complex numbers, only sums, products, quotients, `exp` and transforms have rules.
fn is_complex_without_a_rule(case: &Case) -> bool {
    let choice = case
        .options
        .get("function")
        .or(case.options.get("mode"))
        .and_then(|choice| choice.as_str());
    let is_complex = case.inputs.values().any(|input| matches!(input, Value::C64(_)));
    is_complex
        && match &*case.op {
            "unary" => !matches!(choice, Some("neg" | "exp")),
            "binary" | "scatter" => matches!(choice, Some("pow" | "multiply")),
            op => matches!(op, "sign" | "reduce_prod"),
        }
}

fn cases() -> impl Iterator<Item = Case> {
    golden::cases().filter(|case| !expected(case).0.is_empty() && !is_complex_without_a_rule(case))
}

#[test]
fn each_rule_gives_pytorch_s_gradients_together_and_alone() {
    check_each(cases(), |case| {
        let (varied, expected) = expected(case);
        let together = gradients(&CpuBackend, case, &varied).map_err(|error| error.to_string())?;
        close(Ok(together.clone()), &expected, TOLERANCE)?;
        varied
            .iter()
            .zip(together)
            .try_for_each(|(name, own)| same_bits(gradients(&CpuBackend, case, &[name]), &[own]))
    });
}

#[test]
fn each_rule_has_its_pinned_digests() {
    let mut pinned = Pinned::read("rule_digests.txt");
    check_each(cases(), |case| {
        let (varied, expected) = expected(case);
        let found = gradients(&CpuBackend, case, &varied).unwrap();
        pinned.check(&case.name, &found, || close(Ok(found.clone()), &expected, TOLERANCE))
    });
    pinned.finish();
}

#[test]
fn each_rule_has_the_reference_s_bits_on_every_backend() {
    check_each(cases(), |case| {
        let (varied, _) = expected(case);
        let expected = gradients(&ReferenceBackend, case, &varied).unwrap();
        backends::bulk().try_for_each(|named| {
            same_bits(gradients(&*named.backend, case, &varied), &expected)
                .map_err(|why| format!("on {}: {why}", named.name))
        })
    });
}

#[test]
fn each_rule_replays_with_its_eager_bits() {
    let three = threaded(3, ALWAYS_PARALLEL);
    let gpus = || backends::bulk().filter(|named| named.name.contains("GPU"));
    let reads_boxes =
        |case: &Case| case.op == "roi_align" && !case.options.contains_key("sampling_ratio");
    check_each(cases().filter(|case| !reads_boxes(case)), |case| {
        let (varied, _) = expected(case);
        let inputs: Vec<_> = varied.iter().map(|name| case.input(name).clone()).collect();
        let recorded = Recorded::new(&inputs, |recorder, stand_ins| {
            let case = varied
                .iter()
                .zip(stand_ins)
                .fold(case.clone(), |case, (name, value)| case.with(name, value.clone()));
            gradients(recorder, &case, &varied)
        });
        let recorded = recorded.map_err(|error| error.to_string())?;
        let expected = &gradients(&CpuBackend, case, &varied).unwrap();
        recorded.replays_as(&three, expected)?;
        gpus().try_for_each(|named| recorded.replays_as(&*named.backend, expected))
    });
}

/// With the next test, this fails when a public operation on floats lacks a rule, or a test of it.
#[test]
fn each_argument_has_a_tested_rule_or_is_known_to_have_none() {
    let tested: BTreeSet<_> = cases()
        .flat_map(|case| {
            expected(&case)
                .0
                .iter()
                .map(|&name| (case.op.clone(), name.to_owned()))
                .collect::<Vec<_>>()
        })
        .collect();
    check_each(golden::cases(), |case| {
        let outputs = table::run(&CpuBackend, case).unwrap();
        if !outputs.iter().any(|output| as_floats(&CpuBackend, output).is_some())
            || CONSTANT.contains(&&*case.op)
        {
            return Ok(());
        }
        let is_without = case.op.contains("_backward")
            || case.op.ends_with("_step")
            || is_complex_without_a_rule(case);
        let floats = case
            .inputs
            .iter()
            .filter(|(_, input)| matches!(input, Value::Float(_) | Value::C64(_)));
        for (name, _) in floats.filter(|(name, _)| !CONSTANT_ARGUMENTS.contains(&name.as_str())) {
            let has_codes = case.op.contains("quantize");
            if !is_without && !has_codes && !tested.contains(&(case.op.clone(), name.clone())) {
                return Err(format!("no gradient is tested for `{name}`"));
            }
            // An operation with no rule may be made of some that have one, and then gives no error.
            match gradients(&CpuBackend, case, &[name]) {
                Ok(_) if case.op.ends_with("_step") => {
                    return Err(format!("`{name}` has a gradient"));
                }
                Err(error) if !is_without && !has_codes => return Err(error.to_string()),
                Err(KernelError::NoGradient { .. } | KernelError::InvalidArgument { .. })
                | Ok(_) => {}
                Err(error) => return Err(error.to_string()),
            }
        }
        Ok(())
    });
}

#[test]
fn every_method_of_the_traits_has_a_golden_case() {
    let sources = [
        include_str!("../../../src/backend.rs"),
        include_str!("../../../src/backend/frame_ops.rs"),
        include_str!("../../../src/backend/tensor_ops.rs"),
        include_str!("../../../src/backend/training_ops.rs"),
    ];
    let methods = sources
        .iter()
        .flat_map(|source| source.lines())
        .filter_map(|line| line.strip_prefix("    fn "));
    let cased: BTreeSet<_> = golden::cases().map(|case| case.op).collect();
    let others: Vec<_> = methods
        .filter_map(|rest| rest.split(['(', '<']).next())
        .filter(|name| !cased.contains(*name))
        .collect();
    assert_eq!(others, ["executor", "bitcast", "upload", "download", "synchronize", "recycle"]);
}
