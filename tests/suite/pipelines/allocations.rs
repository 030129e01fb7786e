//! Replay leaves the heap alone.

use samebits::{Backend, CpuBackend};
use samebits_examples::allocations::counted;

use super::{Recorded, random_graphs, recordable_cases};
use crate::alone::in_own_process;
use crate::backends::{ALWAYS_PARALLEL, threaded};
use crate::compare::check_each;
use crate::table::Value;

/// In each of some frames, on a new thread, which has nothing from earlier work to use again.
fn allocations(recorded: &Recorded, backend: &dyn Backend, frames: usize) -> Vec<u64> {
    let (mut workspace, mut outputs) =
        (recorded.compile(backend).workspace().unwrap(), recorded.outputs.clone());
    let inputs: Vec<_> = recorded.inputs.iter().map(Value::as_input).collect();
    let mut outputs: Vec<_> = outputs.iter_mut().map(Value::as_output).collect();
    let frames = || {
        (0..frames).map(|_| counted(|| workspace.run(&inputs, &mut outputs).unwrap()).1).collect()
    };
    std::thread::scope(|scope| scope.spawn(frames).join().unwrap())
}

fn random_graph(seed: u64, len: usize) -> Recorded {
    Recorded::new(&random_graphs::inputs(seed), random_graphs::network(seed, len)).unwrap()
}

#[test]
fn no_operation_allocates_after_the_first_frame() {
    in_own_process(|| {
        let cases =
            recordable_cases().into_iter().map(|(case, recorded)| (format!("{case:?}"), recorded));
        let graphs = (0..100).map(|seed| (format!("graph {seed}"), random_graph(seed, 100)));
        check_each(cases.chain(graphs), |(_, recorded)| {
            match allocations(recorded, &CpuBackend, 3)[..] {
                [_, 0, 0] => Ok(()),
                ref counts => Err(format!("{counts:?}")),
            }
        });
        assert!(allocations(&random_graph(0, 100), &CpuBackend, 1)[0] > 0, "nothing is counted");
    });
}

#[test]
fn threads_cost_a_few_allocations_whatever_the_graph_s_size() {
    in_own_process(|| {
        for len in [10, 2000] {
            let mut counts = allocations(&random_graph(1, len), &threaded(3, ALWAYS_PARALLEL), 41);
            // A helper sets its scratch up in whichever frame first gives it each kind of task.
            counts.sort();
            assert!(counts[20] <= 3, "{len} operations: {counts:?}");
        }
    });
}
