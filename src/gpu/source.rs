//! Generating a shader's WGSL source: the arithmetic prelude, its declarations, and its files.

use std::collections::HashMap;

use super::adapter::GpuMode;
use super::shader::{Access, Declaration, File, Key, Name, Parts};
use super::trace;
use crate::tensor::Width;

pub fn write(key: &Key) -> String {
    let mut fields = Vec::new();
    let mut hidden = Vec::new();
    let mut constants = HashMap::new();
    let mut bindings = 1..;
    let mut parts = None;
    let mut file = String::from(key.file.text());
    let [bits, native, emulated] = match key.lane.is_wide() {
        true => [
            include_str!("../shaders/bits64.wgsl"),
            include_str!("../shaders/native64.wgsl"),
            include_str!("../shaders/emulated64.wgsl"),
        ],
        false => [
            include_str!("../shaders/bits.wgsl"),
            include_str!("../shaders/native.wgsl"),
            include_str!("../shaders/emulated.wgsl"),
        ],
    };
    let mut text = String::from(bits);
    for declaration in &key.declarations {
        match declaration {
            Declaration::Flag(name, Some(value)) => text += &format!("const {name} = {value};\n"),
            Declaration::Flag(name, None) => {
                fields.push(name.to_string());
                file = replace_word(&file, name, &format!("(p.{name} != 0u)"));
            }
            Declaration::Constant(name, value) => {
                constants.insert(*name, *value);
                text += &format!("const {name} = {value}u;\n");
            }
            Declaration::Variable(name) => {
                fields.push(name.to_string());
                file = replace_word(&file, name, &format!("p.{name}"));
            }
            Declaration::Parameter(name) => fields.push(name.to_string()),
            Declaration::Hidden(name) => {
                hidden.push(name.to_string());
                fields.push(name.to_string());
            }
            Declaration::Axes(name) => {
                fields.extend(["z", "y", "x"].map(|axis| format!("{name}_{axis}")))
            }
            Declaration::Layout(name, rank) => text += &layout(*name, *rank, &mut fields),
            Declaration::Input(name, None) if key.lane.is_wide() => {
                text += &wide_load(*name, "vec2(0u)")
            }
            Declaration::Input(name, None) => text += &loads(*name, "0u", None),
            Declaration::Input(name, Some(access)) => {
                text += &buffer(*name, *access, false, &mut bindings)
            }
            Declaration::Output(access) => {
                text += &(buffer("out".into(), *access, true, &mut bindings) + &stores(*access))
            }
            Declaration::Position(name) => text += &loads(*name, "address", None),
            Declaration::Formula(body) => text += &trace::formula(body),
            Declaration::Step(name, op) => text += &trace::binary(name, *op, key.lane),
            Declaration::Widened { name, narrow, signed } => {
                let high = if *signed {
                    format!("u32(i32({narrow}(address)) >> 31u)")
                } else {
                    "0u".into()
                };
                text += &wide_load(*name, &format!("vec2({narrow}(address), {high})"));
            }
            Declaration::Literal(name) => {
                let value = match key.lane.is_wide() {
                    true => format!("vec2(p.{name}_00, p.{name}_01)"),
                    false => format!("p.{name}_00"),
                };
                text += &format!("fn {name}() -> Value {{ return {value}; }}\n");
            }
            Declaration::Requantized => text += &trace::requantized(),
            Declaration::Added => text += &trace::added(),
            Declaration::Regions(count, access) => text += &regions(*count, *access),
            Declaration::ComplexProduct => text += &trace::complex_product(key.lane),
            Declaration::Butterfly(radix) => text += &trace::butterfly(*radix, key.lane),
            Declaration::Epilogue(steps) => text += &trace::epilogue(steps, key.mode),
            Declaration::Parts(declared) => parts = Some(declared),
        }
    }
    text += &format!("struct Parameters {{ {}: u32 }}\n", fields.join(": u32, "));
    text += "@group(0) @binding(0) var<uniform> p: Parameters;\n";
    text += &group_index(parts);
    match key.mode {
        GpuMode::Native => {
            let fixed = fields.iter().zip(key.fixed.iter().flatten());
            let fixed = fixed.filter(|(name, _)| !hidden.contains(name));
            let fixed = fixed.map(|(name, value)| (&**name, format!("known({value}u)")));
            let differing = parts.iter().flat_map(|parts| &parts.values);
            let differing = differing.map(|(index, values)| (&*fields[*index], by_part(values)));
            let fixed = fixed.chain(differing).collect();
            let file = unrolled(&with_values(&file, &fixed), constants);
            // A directive has to come first.
            let directive = match key.file {
                _ if key.lane.is_wide() => "enable wgpu_f64;\n",
                // The analysis of uniformity cannot see that a subgroup's number is the same in all its lanes.
                File::ByteMatrix => {
                    "enable f16;\nenable wgpu_cooperative_matrix;\ndiagnostic(off, derivative_uniformity);\n"
                }
                _ => "",
            };
            String::from(directive) + &with_values(&text, &fixed) + native + &file
        }
        // Each emulated step is a hundred instructions: unrolled, they would take minutes to compile.
        GpuMode::Emulated => text + emulated + &file,
    }
}

/// `fn group_index(group)`, which a shader calls before it reads any parameter.
fn group_index(parts: Option<&Parts>) -> String {
    let index = "p.first_group + group.y * p.groups_across + group.x";
    let Some(Parts { starts, .. }) = parts else {
        return format!("fn group_index(group: vec3u) -> u32 {{ return {index}; }}\n");
    };
    let passed: Vec<_> =
        starts[1..].iter().map(|start| format!("u32(index >= {start}u)")).collect();
    let body = format!("part = {}; return index - {};", passed.join(" + "), by_part(starts));
    format!(
        "var<private> part: u32;\nfn group_index(group: vec3u) -> u32 {{ let index = {index}; {body} }}\n"
    )
}

/// An expression for the value that belongs to this workgroup's part.
fn by_part(values: &[u32]) -> String {
    let others = values.iter().enumerate().filter(|&(_, value)| *value != values[0]);
    others.fold(format!("{}u", values[0]), |rest, (part, value)| {
        format!("select({rest}, {value}u, part == {part}u)")
    })
}

/// Specialises `text`: replaces each `p.name` that is in `values` by its value.
fn with_values(text: &str, values: &HashMap<&str, String>) -> String {
    let is_break = |character: char| !character.is_alphanumeric() && character != '_';
    let mut done = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once("p.") {
        let name = after.split(is_break).next().unwrap_or_default();
        done += before;
        done += &match values.get(name).filter(|_| before.ends_with(is_break)) {
            Some(value) => value.clone(),
            None => format!("p.{name}"),
        };
        rest = &after[name.len()..];
    }
    done + rest
}

fn replace_word(text: &str, word: &str, replacement: &str) -> String {
    let is_break = |character: char| !character.is_alphanumeric() && character != '_';
    let replace = |piece: &str| match piece.trim_end_matches(is_break) == word {
        true => piece.replacen(word, replacement, 1),
        false => piece.into(),
    };
    text.split_inclusive(is_break).map(replace).collect()
}

fn layout(name: Name, rank: usize, fields: &mut Vec<String>) -> String {
    fields.push(format!("{name}_offset"));
    fields.extend(
        (0..rank).flat_map(|axis| ["len", "stride"].map(|part| format!("{name}_{part}_{axis}"))),
    );
    let mut body = format!("var address = p.{name}_offset; var rest = position;");
    for axis in (0..rank).rev() {
        let len = format!("p.{name}_len_{axis}");
        let stride = format!("p.{name}_stride_{axis}");
        body += &match axis {
            0 => format!(" address += rest * {stride};"),
            _ => format!(" address += rest % {len} * {stride}; rest /= {len};"),
        };
    }
    format!("fn {name}(position: u32) -> u32 {{ {body} return address; }}\n")
}

fn regions(count: usize, access: Access) -> String {
    let mut body = String::new();
    let mut start = String::from("0u");
    for index in 0..count {
        let [from, to] =
            ["from", "to"].map(|side| format!("{side}_{index:02}(position - {start})"));
        let copy = match access {
            Access::Vectors => {
                format!("store4(4u * {to}, 4u, source_{index:02}4(4u * {from}, 4u));")
            }
            _ => format!("store({to}, source_{index:02}({from}));"),
        };
        start = format!("p.end_{index:02}");
        body += &format!("    if position < {start} {{ {copy} return; }}\n");
    }
    format!("fn copy(position: u32) {{\n{body}}}\n")
}

fn buffer(
    name: Name,
    access: Access,
    output: bool,
    bindings: &mut impl Iterator<Item = u32>,
) -> String {
    let word = |index: &str| match (access, output) {
        (Access::Atomic, _) | (Access::Narrow(_), true) => {
            format!("atomicLoad(&{name}_buffer[{index}])")
        }
        _ => format!("{name}_buffer[{index}]"),
    };
    let (element, load, vector) = match access {
        Access::Narrow(width) => {
            let [index, shift, mask] = within_word(width);
            let element = format!("({} >> {shift}) & {mask}", word(&index));
            (if output { "atomic<u32>" } else { "u32" }, element, None)
        }
        Access::Quads => {
            let bytes = format!("unpack4xU8({})", word("address / 4u"));
            ("u32", format!("{bytes}[address % 4u]"), Some(bytes))
        }
        Access::Words => ("u32", word("address"), None),
        Access::Doubles => ("vec2u", word("address"), None),
        Access::Atomic => ("atomic<u32>", word("address"), None),
        Access::Vectors | Access::Scratch => {
            ("vec4u", word("address / 4u") + "[address % 4u]", Some(word("address / 4u")))
        }
    };
    let mode = if output || access.is_writable() { "read_write" } else { "read" };
    let binding = bindings.next().unwrap_or_default();
    format!("@group(0) @binding({binding}) var<storage, {mode}> {name}_buffer: array<{element}>;\n")
        + &if access == Access::Doubles {
            wide_load(name, &load)
        } else {
            loads(name, &load, vector)
        }
}

fn wide_load(name: Name, load: &str) -> String {
    format!("fn {name}(address: u32) -> vec2u {{ return {load}; }}\n")
}

/// The load functions of an input. In a load of four, lanes past `count` repeat the last valid one.
fn loads(name: Name, load: &str, vector: Option<String>) -> String {
    let lanes =
        [0, 1, 2, 3].map(|lane| format!("{name}(address + min({lane}u, count - 1u) * stride)"));
    let vector = vector.unwrap_or_else(|| format!("vec4({})", lanes.join(", ")));
    format!(
        "fn {name}(address: u32) -> u32 {{ return {load}; }}
fn {name}_strided4(address: u32, count: u32, stride: u32) -> vec4u {{ return {vector}; }}
fn {name}4(address: u32, count: u32) -> vec4u {{ return {name}_strided4(address, count, 1u); }}\n"
    )
}

/// The word that holds the narrow element at `address`, the element's place in it, and its mask.
fn within_word(width: Width) -> [String; 3] {
    let bits = width.bits();
    let each = 32 / width.bits();
    [
        format!("address / {each}u"),
        format!("(address % {each}u * {bits}u)"),
        format!("{}u", (1 << bits) - 1),
    ]
}

fn stores(access: Access) -> String {
    let one_by_one = "fn store4(address: u32, count: u32, values: vec4u) {
        store(address, values.x);
        if count > 1u { store(address + 1u, values.y); }
        if count > 2u { store(address + 2u, values.z); }
        if count > 3u { store(address + 3u, values.w); }
    }\n";
    let at_once = |value: &str| {
        format!(
            "fn store4(address: u32, count: u32, values: vec4u) {{ out_buffer[address / 4u] = {value}; }}\n"
        )
    };
    match access {
        // Atomic, because other invocations write the rest of the word.
        Access::Narrow(width) => {
            let [index, shift, mask] = within_word(width);
            format!(
                "fn store(address: u32, value: u32) {{
                    atomicAnd(&out_buffer[{index}], ~({mask} << {shift}));
                    atomicOr(&out_buffer[{index}], (value & {mask}) << {shift});
                }}\n{one_by_one}"
            )
        }
        Access::Words => {
            format!(
                "fn store(address: u32, value: u32) {{ out_buffer[address] = value; }}\n{one_by_one}"
            )
        }
        Access::Vectors => at_once("values"),
        Access::Quads => at_once("pack4xU8(values)"),
        Access::Doubles => {
            "fn store(address: u32, value: vec2u) { out_buffer[address] = value; }\n".into()
        }
        Access::Atomic | Access::Scratch => String::new(),
    }
}

/// Writes out each loop of the form `for (var i = 0u; i < A * B; i++) { // unrolled`. Arrays that are
/// indexed by constants alone stay in registers, and WGSL has no way to ask for that.
fn unrolled<'a>(text: &'a str, mut constants: HashMap<&'a str, u32>) -> String {
    let literal = |text: &str| text.strip_suffix('u')?.parse::<u32>().ok();
    let definitions = text
        .lines()
        .filter_map(|line| line.strip_prefix("const ")?.strip_suffix(';')?.split_once(" = "));
    constants.extend(definitions.filter_map(|(name, value)| Some((name, literal(value)?))));
    let factor = |factor: &str| literal(factor).unwrap_or_else(|| constants[factor]);
    unroll(&text.lines().collect::<Vec<_>>(), &factor)
}

fn unroll(mut lines: &[&str], factor: &dyn Fn(&str) -> u32) -> String {
    let mut text = String::new();
    while let [line, rest @ ..] = lines {
        lines = rest;
        let condition = line.strip_suffix("// unrolled").and_then(|line| line.split("; ").nth(1));
        let Some((index, limit)) = condition.and_then(|condition| condition.split_once(" < "))
        else {
            text += line;
            text += "\n";
            continue;
        };
        let close = format!("{}}}", &line[..line.len() - line.trim_start().len()]);
        let end =
            rest.iter().position(|line| *line == close).expect("the loop closes at its own depth");
        let body = unroll(&rest[..end], factor);
        for round in 0..limit.split(" * ").map(factor).product() {
            text += &format!("{{ const {index} = {round}u;\n{body}}}\n");
        }
        lines = &rest[end + 1..];
    }
    text
}
