//! Resampling a frame, and non-maximum suppression.

use samebits::internals::{Resample, Sampling, Suppress, Width};

use super::{Memory, coordinates};

/// One channel of the result's format, at a pixel of the frame.
fn level(plan: &Resample, inputs: &[Memory], [y, x]: [i64; 2], channel: usize) -> i64 {
    let byte = |index: usize| {
        let channel = &plan.channels[index];
        let [y, x] = [y >> channel.shifts[0], x >> channel.shifts[1]].map(|at| at as usize);
        let address = channel.layout.address(y * channel.layout.axes[1].len + x);
        i64::from(inputs[channel.input].0[address])
    };
    let Some(conversion) = &plan.conversion else { return byte(channel) };
    let [a, b, c, d] = conversion.rows[channel].map(i64::from);
    ((a * byte(0).max(conversion.floor.into()) + b * byte(1) + c * byte(2) + d) >> 20).clamp(0, 255)
}

pub fn resample(plan: &Resample, inputs: &[Memory]) -> Vec<u64> {
    let [height, width] = plan.size;
    let table = |address| i64::from(inputs[plan.table_input()].int(address));
    let value = |index| {
        let [image, y, x, channel] =
            coordinates(index, [plan.images, height, width, plan.output_channels()]);
        let at = |y, x| level(plan, inputs, [y, x], channel);
        let fill = i64::from(plan.fill[channel]);
        let level = if let Sampling::Points { .. } = plan.sampling {
            let [down, across] = [0, 1].map(|axis| {
                let point = table((2 * (image * height + y) + axis) * width + x);
                [(point >> 11, 2048 - (point & 2047)), ((point >> 11) + 1, point & 2047)]
            });
            let [rows, columns] = plan.frame.map(|side| 0..side as i64);
            let or_fill =
                |y, x| if rows.contains(&y) && columns.contains(&x) { at(y, x) } else { fill };
            let terms = down.iter().flat_map(|&(y, a)| across.map(|(x, b)| or_fill(y, x) * a * b));
            (terms.sum::<i64>() + (1 << 21)) >> 22
        } else {
            let [down, across] = [(0, y), (1, x)].map(|(axis, place)| {
                let field =
                    |field| table(((2 * image + axis) * 5 + field) * height.max(width) + place);
                let between = (field(0) + 1..field(1)).map(|tap| (tap, field(4)));
                Vec::from_iter(
                    [(field(0), field(2))].into_iter().chain(between).chain([(field(1), field(3))]),
                )
            });
            if down[0].0 < 0 || across[0].0 < 0 {
                fill
            } else {
                blend(plan.sampling, &down, &across, at)
            }
        };
        match inputs.get(plan.table_input() + 1) {
            Some(floats) => floats.bits(Width::Bits32, 256 * channel + level as usize),
            None => level as u64,
        }
    };
    (0..plan.output_len()).map(value).collect()
}

/// Each tap is a coordinate and a weight.
fn blend(
    sampling: Sampling,
    down: &[(i64, i64)],
    across: &[(i64, i64)],
    at: impl Fn(i64, i64) -> i64,
) -> i64 {
    let line = |y| across.iter().map(|&(x, weight)| at(y, x) * weight).sum::<i64>();
    let over_lines = |term: &dyn Fn(i64, i64) -> i64| {
        down.iter().map(|&(y, weight)| term(line(y), weight)).sum::<i64>()
    };
    let [tall, wide] = [down, across].map(|taps| taps.iter().map(|tap| tap.1).sum::<i64>());
    match sampling {
        Sampling::Linear => (over_lines(&|line, weight| ((line >> 4) * weight) >> 16) + 2) >> 2,
        Sampling::LinearExact => (over_lines(&|line, weight| line * weight) + (1 << 15)) >> 16,
        Sampling::Area { most_taps } => {
            let span = |taps: &[(i64, i64)]| taps[taps.len() - 1].0 - taps[0].0 + 1;
            assert!(span(down) * span(across) <= most_taps as i64);
            (over_lines(&|line, weight| (256 * line + wide / 2) / wide * weight) + 128 * tall)
                / (256 * tall)
        }
        _ => at(down[0].0, across[0].0),
    }
}

pub fn suppress(plan: &Suppress, inputs: &[Memory]) -> Vec<u64> {
    let list = |list: usize| {
        let first = list / plan.lists_per_image * plan.len;
        let score = |place: usize| inputs[1].float(list * plan.len + place);
        let edges =
            |place: usize| [0, 1, 2, 3].map(|edge| inputs[0].float(4 * (first + place) + edge));
        let class = |place: usize| inputs.get(2).map(|classes| classes.int(first + place));
        let counts = |&place: &usize| plan.score_threshold.is_none_or(|least| score(place) > least);
        let mut order: Vec<_> = (0..plan.len).filter(counts).collect();
        order.sort_by(|&a, &b| {
            score(b).partial_cmp(&score(a)).unwrap_or(score(b).is_nan().cmp(&score(a).is_nan()))
        });
        let mut kept: Vec<usize> = Vec::new();
        for place in order {
            let suppresses = |&other: &usize| {
                class(other) == class(place)
                    && overlap(edges(place), edges(other)) > plan.iou_threshold
            };
            if kept.len() < plan.cap && !kept.iter().any(suppresses) {
                kept.push(place);
            }
        }
        (0..plan.cap).map(move |slot| kept.get(slot).map_or(u64::MAX, |&place| place as u64))
    };
    (0..plan.lists()).flat_map(list).collect()
}

fn overlap(own: [f32; 4], kept: [f32; 4]) -> f32 {
    let [width, height] = [0, 1].map(|axis| {
        let start = if own[axis] < kept[axis] { kept[axis] } else { own[axis] };
        let end = if kept[axis + 2] < own[axis + 2] { kept[axis + 2] } else { own[axis + 2] };
        if end - start < 0.0 { 0.0 } else { end - start }
    });
    let area = |[left, top, right, bottom]: [f32; 4]| (right - left) * (bottom - top);
    width * height / (area(kept) + area(own) - width * height)
}
