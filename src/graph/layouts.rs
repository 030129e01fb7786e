//! Questions about layouts that several passes ask.

use crate::plan::{Axis, Layout, Plan, Region, StridedCopy};

/// Whether `layout` names each of `len` values in order.
pub(super) fn is_flat(layout: &Layout, len: usize) -> bool {
    layout.offset == 0 && *layout.axes == [Axis { len, stride: 1 }]
}

/// Where the values of a plan's result lie in its one input, if it only copies them.
pub(super) fn view_of(plan: &Plan) -> Option<Layout> {
    let Plan::StridedCopy(StridedCopy { regions, len, .. }) = plan else { return None };
    let [Region { from, to }] = &**regions else { return None };
    is_flat(&to.clone().coalesced(), *len).then(|| from.clone().coalesced())
}
