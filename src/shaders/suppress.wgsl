// Non-maximum suppression of one sorted list by one workgroup, a block of THREADS boxes at a time.
//
// In a round, each invocation compares its box with THREADS rivals. The rivals are first the boxes
// that have stayed, and last the block itself, whose choices one invocation then makes in order.

const WORDS = 8u;
const LEFT_OUT = 0xffffffffu;

// The block's first box, how many of those that have stayed it has met, and how many have stayed.
var<workgroup> counts: vec3u;
// A bit for each box of the block that is suppressed, or does not count.
var<workgroup> gone: array<atomic<u32>, WORDS>;
var<workgroup> rivals: array<vec4u, THREADS>;
var<workgroup> rival_classes: array<u32, THREADS>;
// For each box of the block, a bit for each rival that would suppress it.
var<workgroup> masks: array<array<vec4u, 2>, THREADS>;

fn area(edges: vec4u) -> u32 {
    return mul(sub(edges.z, edges.x), sub(edges.w, edges.y));
}

fn shared_length(own: vec2u, rival: vec2u) -> u32 {
    let len = sub(select(own.y, rival.y, less(rival.y, own.y)), select(own.x, rival.x, less(own.x, rival.x)));
    return select(len, 0u, less(len, 0u));
}

fn overlaps(own: vec4u, rival: vec4u) -> bool {
    let both = mul(shared_length(own.xz, rival.xz), shared_length(own.yw, rival.yw));
    return less(0u, both) && less(p.threshold, div(both, sub(add(area(rival), area(own)), both)));
}

fn is_gone(index: u32) -> bool {
    return ((atomicLoad(&gone[index / 32u]) >> (index % 32u)) & 1u) != 0u;
}

// Keeps each box of the block that none before it suppresses. Returns how many have now stayed.
fn choose(list: u32, start: u32, len: u32, before: u32) -> u32 {
    var stayed = array<vec4u, 2>();
    var count = before;
    for (var index = 0u; index < len && count < p.cap; index++) {
        let hits = (masks[index][0] & stayed[0]) | (masks[index][1] & stayed[1]);
        if all(hits == vec4(0u)) && !is_gone(index) {
            stayed[index / 128u][index / 32u % 4u] |= 1u << (index % 32u);
            store(list * p.cap + count, pair(list, start + index).y);
            count++;
        }
    }
    return count;
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let list = group_index(group);
    if list >= p.tables {
        return;
    }
    let image = list / p.lists_per_image * p.rows;
    let saved = list * PROGRESS_WORDS;
    if thread < WORDS {
        atomicStore(&gone[thread], progress(saved + 3u + thread) * p.resumes);
    }
    if thread == 0u {
        counts = vec3(progress(saved), progress(saved + 1u), progress(saved + 2u)) * p.resumes;
    }
    for (var turn = 0u; turn < p.rounds; turn++) {
        let now = workgroupUniformLoad(&counts);
        if now.x >= p.rows || now.z >= p.cap {
            break;
        }
        let is_last = now.y >= now.z;
        let len = min(p.rows - now.x, THREADS);
        let own = pair(list, now.x + min(thread, len - 1u));
        var rival = own.y;
        if !is_last {
            rival = out(list * p.cap + min(now.y + thread, now.z - 1u));
        }
        rivals[thread] = boxes4(4u * (image + rival), 4u);
        rival_classes[thread] = classes(image + rival);
        let is_out = own.x == LEFT_OUT || is_gone(thread);
        workgroupBarrier();

        let edges = boxes4(4u * (image + own.y), 4u);
        let own_class = classes(image + own.y);
        let met = select(select(min(now.z - now.y, THREADS), thread, is_last), 0u, is_out);
        var mask = array<vec4u, 2>();
        var is_hit = false;
        for (var index = 0u; index < met; index++) {
            if rival_classes[index] == own_class && overlaps(edges, rivals[index]) {
                mask[index / 128u][index / 32u % 4u] |= 1u << (index % 32u);
                is_hit = true;
            }
        }
        masks[thread] = mask;
        if is_out || (is_hit && !is_last) {
            atomicOr(&gone[thread / 32u], 1u << (thread % 32u));
        }
        workgroupBarrier();

        if thread == 0u {
            counts.y += THREADS;
            if is_last {
                let ends_list = pair(list, now.x + len - 1u).x == LEFT_OUT;
                counts = vec3(select(now.x + THREADS, p.rows, ends_list), 0u, choose(list, now.x, len, now.z));
                for (var word = 0u; word < WORDS; word++) {
                    atomicStore(&gone[word], 0u);
                }
            }
        }
        storageBarrier();
    }
    workgroupBarrier();
    if thread < 3u {
        atomicStore(&progress_buffer[saved + thread], counts[thread]);
    }
    if thread < WORDS {
        atomicStore(&progress_buffer[saved + 3u + thread], atomicLoad(&gone[thread]));
    }
}
