//! Calls of any operation: a golden case, bent by the fuzzer's bytes.

use std::fs;
use std::sync::LazyLock;

use libfuzzer_sys::arbitrary::{Error, Result, Unstructured};
use samebits_testing::table::{Case, Value, read_family};
use serde_json::Value as Json;

const MOST_ELEMENTS: usize = 20_000;
const EXTREME: [u64; 6] = [1 << 30, 1 << 31, 1 << 32, u64::MAX / 16 + 1, u64::MAX / 2, u64::MAX];

static CASES: LazyLock<Vec<Case>> = LazyLock::new(|| {
    let folder =
        fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/golden/data")).unwrap();
    let files = folder.flat_map(|file| read_family(&fs::read(file.unwrap().path()).unwrap()));
    let mut cases: Vec<_> = files.map(|stored| stored.case).collect();
    cases.sort_by(|a, b| a.name.cmp(&b.name));
    cases
});

pub fn case(bytes: &mut Unstructured) -> Result<Case> {
    let mut case = bytes.choose(&CASES)?.clone();
    while !bytes.is_empty() {
        bytes.choose(&[
            one_size_everywhere,
            one_size_everywhere,
            one_axis,
            one_option,
            borrowed_option,
            one_value,
        ])?(&mut case, bytes)?;
    }
    Ok(case)
}

fn size(bytes: &mut Unstructured) -> Result<usize> {
    Ok(match bytes.int_in_range(0..=79)? {
        small @ ..72 => small,
        near_a_block => 253 + near_a_block % 8,
    })
}

fn any_input<'a>(case: &'a mut Case, bytes: &mut Unstructured) -> Result<&'a mut Value> {
    let index = bytes.choose_index(case.inputs.len())?;
    case.inputs.values_mut().nth(index).ok_or(Error::EmptyChoose)
}

/// With its values repeated as often as it takes.
fn resize(input: &mut Value, shape: &[usize]) -> Result<()> {
    let len: usize = input.shape().iter().product();
    let new_len = shape.iter().fold(1_usize, |len, &size| len.saturating_mul(size.max(1)));
    if new_len > MOST_ELEMENTS || len == 0 {
        return Err(Error::IncorrectFormat);
    }
    *input = input.rearranged(shape, |index| (index + index / len) % len);
    Ok(())
}

fn leaves<'a>(option: &'a mut Json, found: &mut Vec<&'a mut Json>) {
    match option {
        Json::Array(items) => items.iter_mut().for_each(|item| leaves(item, found)),
        leaf => found.push(leaf),
    }
}

/// Shapes that agreed then mostly still do.
fn one_size_everywhere(case: &mut Case, bytes: &mut Unstructured) -> Result<()> {
    let (old, new) = (
        *{
            let shape = any_input(case, bytes)?.shape();
            bytes.choose(shape)?
        },
        size(bytes)?,
    );
    for input in case.inputs.values_mut() {
        let shape: Vec<_> =
            input.shape().iter().map(|&size| if size == old { new } else { size }).collect();
        resize(input, &shape)?;
    }
    let mut sizes = Vec::new();
    for (_, option) in
        case.options.iter_mut().filter(|(name, _)| name.ends_with("shape") || *name == "groups")
    {
        leaves(option, &mut sizes);
    }
    sizes.into_iter().filter(|size| **size == old).for_each(|size| *size = new.into());
    Ok(())
}

fn one_axis(case: &mut Case, bytes: &mut Unstructured) -> Result<()> {
    let input = any_input(case, bytes)?;
    let mut shape = input.shape().to_vec();
    let axis = bytes.int_in_range(0..=shape.len())?;
    match bytes.int_in_range(0..=7)? {
        0 if axis < shape.len() => drop(shape.remove(axis)),
        2.. if axis < shape.len() => shape[axis] = size(bytes)?,
        _ => shape.insert(axis, 1),
    }
    resize(input, &shape)
}

fn one_option(case: &mut Case, bytes: &mut Unstructured) -> Result<()> {
    let mut all = Vec::new();
    case.options.values_mut().for_each(|option| leaves(option, &mut all));
    let leaf = all.swap_remove(bytes.choose_index(all.len())?);
    *leaf = match &*leaf {
        Json::Bool(flag) => (!flag).into(),
        Json::Number(number) if number.is_f64() => {
            Some(bytes.arbitrary::<f32>()?).filter(|x| x.is_finite()).unwrap_or(0.0).into()
        }
        Json::Number(number) if !number.is_u64() => bytes.arbitrary::<i8>()?.into(),
        Json::Number(_) if bytes.ratio(1, 8)? => (*bytes.choose(&EXTREME)?).into(),
        Json::Number(_) => bytes.int_in_range(0..=20_u8)?.into(),
        other => other.clone(),
    };
    Ok(())
}

/// From another case of the same operation, which knows the names that an option may take.
fn borrowed_option(case: &mut Case, bytes: &mut Unstructured) -> Result<()> {
    let kin = CASES.iter().filter(|other| other.op == case.op);
    let options: Vec<_> = kin.flat_map(|other| &other.options).collect();
    let (name, option) = *bytes.choose(&options)?;
    case.options.insert(name.clone(), option.clone());
    Ok(())
}

fn one_value(case: &mut Case, bytes: &mut Unstructured) -> Result<()> {
    match any_input(case, bytes)? {
        Value::Float(tensor) => {
            let index = bytes.choose_index(tensor.len())?;
            tensor.data_mut()[index] = bytes.arbitrary()?;
        }
        Value::Index(tensor) => {
            let index = bytes.choose_index(tensor.len())?;
            tensor.data_mut()[index] = bytes.arbitrary()?;
        }
        _ => {}
    }
    Ok(())
}
