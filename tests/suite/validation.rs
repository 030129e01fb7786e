//! `Plan::validate` refuses what would leave a buffer. That it accepts every real plan is checked by all
//! other tests, since their build validates each one.

use std::sync::Arc;

use samebits::internals::{
    Buffer, Execute, Input, InputFacts, Node, Op, Plan, Storage, Width, executor,
};
use samebits::{
    Backend, BackwardOps, ConvOptions, CumsumOptions, Executor, Extreme, FftNorm, KernelError,
    PoolOptions, Tensor, TensorOps,
};

use crate::spy::{Call, Spy, calls_of};
use crate::table::Random;

fn verdict((plan, inputs): &Call) -> Result<(), String> {
    let facts = inputs.iter().map(|bytes| InputFacts { bytes: bytes.len(), values: Some(bytes) });
    plan.validate(&facts.collect::<Vec<_>>())
}

/// Calls that between them have every primitive, each of which reads the whole of its inputs.
fn calls() -> Vec<Call> {
    let mut random = Random::new(0);
    let x = &random.tensor(&[2, 5, 5, 4]);
    let kernel = &random.tensor(&[3, 3, 4, 6]);
    let bias = &random.tensor(&[6]);
    let table = &random.tensor(&[7, 4]);
    let indices = &random.indices(&[2, 5, 5], 7);
    calls_of(|spy: &Spy| {
        spy.conv(x, kernel, Some(bias), &ConvOptions::new().padding(1))?;
        spy.add(x, x)?;
        spy.softmax_last_dim(x)?;
        spy.bias_backward(x)?;
        spy.permute(x, &[0, 3, 1, 2])?;
        spy.max_pool(x, &PoolOptions::new(2))?;
        spy.embedding(table, indices)?;
        spy.embedding_backward(x, indices, 7)?;
        spy.cumsum(x, 1, &CumsumOptions::new())?;
        spy.rfft(&x.reshape([25, 8])?, 1, FftNorm::Backward)?;
        spy.top_k(x, 2, 3, Extreme::Largest)
    })
}

#[test]
fn an_input_that_is_one_element_short_is_refused() {
    let calls = calls();
    let kinds: std::collections::HashSet<_> =
        calls.iter().map(|(plan, _)| std::mem::discriminant(plan)).collect();
    assert_eq!(kinds.len(), 12);
    for call in calls {
        assert_eq!(verdict(&call), Ok(()));
        for input in 0..call.1.len() {
            let mut short = call.clone();
            short.1[input].pop();
            let fault = verdict(&short).expect_err(&format!("{:?}", call.0));
            assert!(fault.contains(&format!("of input {input},")), "{fault}");
        }
    }
}

#[test]
fn each_kind_of_fault_is_named() {
    let calls = calls();
    macro_rules! refused {
        ($fault:literal: $plan:pat, $inputs:pat => $spoil:expr) => {{
            let mut call = calls.iter().cloned().find_map(|mut call| {
                let ($plan, $inputs) = &mut call else { return None };
                $spoil;
                Some(call)
            });
            let fault = verdict(&call.take().unwrap()).expect_err($fault);
            assert!(fault.contains($fault), "{fault}");
        }};
    }
    refused!("is missing": Plan::Contraction(_), inputs => inputs.pop());
    refused!("it reads -": Plan::Contraction(plan), _ => plan.gemms[0].columns.stride = -1);
    refused!("it reads": Plan::Contraction(plan), _ => plan.gemms[0].lhs.pitch = usize::MAX / 2);
    refused!("it writes": Plan::Contraction(plan), _ => plan.gemms[0].out.offset = 1);
    refused!("twice": Plan::Contraction(plan), _ => plan.gemms[0].out.axes[0].stride = 5);
    refused!("on K": Plan::Contraction(plan), _ => plan.gemms[0].lhs.axes[1].kernel = 4);
    refused!("M rows": Plan::Contraction(plan), _ => plan.gemms[0].lhs.axes[2].output = 6);
    refused!("300 of 301": Plan::Contraction(plan), _ => plan.len += 1);
    refused!("not channels": Plan::Contraction(plan), _ => plan.channels = 3);
    refused!("twice": Plan::StridedCopy(plan), _ => plan.regions[0].to.axes[0].stride = 0);
    refused!("unwritten": Plan::StridedCopy(plan), _ => plan.len += 1);
    refused!("cover": Plan::Map(formula, _), _ => formula.len += 1);
    refused!("before": Plan::Map(formula, _), _ => formula.body.nodes[0] = Node::Apply(Op::Neg, [1; 3]));
    refused!("out of place": Plan::Map(formula, _), _ => formula.body.push(Node::Constant(9)));
    refused!("rows of 3": Plan::Rows(plan), _ => plan.row_len = 3);
    refused!("domain": Plan::Reduce(plan), _ => plan.len += 1);
    refused!("window": Plan::Pool(plan), _ => plan.axes[2].spans[1].count = 4);
    refused!("index 7": Plan::Gather(_), inputs => inputs[1][..4].copy_from_slice(&7_i32.to_ne_bytes()));
    refused!("index 7": Plan::Scatter(_), inputs => inputs[1][..4].copy_from_slice(&7_i32.to_ne_bytes()));
    refused!("passes": Plan::Fft(plan), _ => plan.len = 1);
    refused!("wider": Plan::Map(_, width), _ => *width = Width::Bits64);
    refused!("k exceeds": Plan::TopK(plan), _ => plan.count = 5);
}

#[test]
#[should_panic = "the result's size"]
fn an_executor_cannot_make_a_tensor_that_is_smaller_than_its_shape() {
    struct Short;
    impl Execute for Short {
        fn run(&self, _: &Plan, _: &[Input]) -> Result<Arc<Storage>, KernelError> {
            Buffer::zeroed(4).map(Storage::on_host)
        }
    }
    impl Backend for Short {
        fn executor(&self) -> Executor<'_> {
            executor(self)
        }
    }
    let _ = Short.relu(&Tensor::ones([100]).unwrap());
}
