//! From a model's message to its graph.

use std::collections::{BTreeSet, HashMap};

use prost::Message;
use samebits::ByteTensor;

use super::names::Names;
use super::{Graph, Interface, Node, Schedule, Subgraph, ValueId, order, recurrence};
use crate::array::Array;
use crate::attributes::{AttributeList, missing};
use crate::error::{Error, Result, invalid, require};
use crate::file::{self, ModelFolder, proto};
use crate::limits;
use crate::operators::{self, Operator};

type Functions<'a> = HashMap<[&'a str; 3], &'a proto::Function>;
type Bindings<'a> = Vec<(&'a str, &'a proto::Attribute)>;

fn is_standard(domain: &str) -> bool {
    matches!(domain, "" | "ai.onnx")
}

enum Callee<'a> {
    Operator(&'static Operator),
    Function(&'a proto::Function),
}

/// A model's function stands in for any operator but a standard one that we have.
fn callee<'a>(node: &proto::Node, functions: &Functions<'a>) -> Result<Callee<'a>, String> {
    let key = [&*node.domain, &node.op_type, &node.overload];
    let function = functions
        .iter()
        .next()
        .and_then(|_| functions.get(&key))
        .map(|&function| Callee::Function(function));
    let name = if is_standard(&node.domain) {
        node.op_type.clone()
    } else {
        format!("{}.{}", node.domain, node.op_type)
    };
    let operator = operators::find(&name).map(Callee::Operator);
    if is_standard(&node.domain) { operator.or(function) } else { function.or(operator) }
        .ok_or(name)
}

/// Fails with all the operators that are missing, in subgraphs and in the functions that are called too.
fn expect_known_operators(graph: &proto::Graph, functions: &Functions) -> Result<()> {
    let mut missing = BTreeSet::new();
    let mut called = BTreeSet::new();
    let mut lists = vec![&graph.node];
    while let Some(nodes) = lists.pop() {
        for node in nodes {
            lists.extend(
                node.attribute.iter().filter_map(|attribute| Some(&attribute.g.as_ref()?.node)),
            );
            match callee(node, functions) {
                Ok(Callee::Function(function)) if called.insert(std::ptr::from_ref(function)) => {
                    lists.push(&function.node)
                }
                Ok(_) => {}
                Err(name) => drop(missing.insert(name.escape_debug().to_string())),
            }
        }
    }
    match missing.is_empty() {
        true => Ok(()),
        false => Err(Error::UnsupportedOperators { names: missing.into_iter().collect() }),
    }
}

/// Of several versions of the standard operators, the highest counts.
fn opset(imports: &[proto::Opset]) -> Result<Option<i64>> {
    let opset =
        imports.iter().filter(|opset| is_standard(&opset.domain)).map(|opset| opset.version).max();
    let [first, last] = [limits::OPSETS.start(), limits::OPSETS.end()];
    match opset {
        Some(opset) if !limits::OPSETS.contains(&opset) => Err(invalid!(
            "the model has opset {opset}, and {first} to {last} are supported: export it again, or use onnx.version_converter"
        )),
        _ => Ok(opset),
    }
}

pub fn import(mut model: proto::Model, folder: &ModelFolder) -> Result<(Graph, Interface)> {
    let graph = model.graph.take().unwrap_or_default();
    let functions = model
        .functions
        .iter()
        .map(|function| ([&*function.domain, &function.name, &function.overload], function));
    let functions: Functions = functions.collect();
    let opset = opset(&model.opset_import)?;
    expect_known_operators(&graph, &functions)?;
    let uses_standard = graph.node.iter().any(|node| is_standard(&node.domain));
    require!(opset.is_some() || !uses_standard, "the model names no version of ONNX's operators");
    require!(!graph.output.is_empty(), "the graph has no output");
    let place = Place { opset: opset.unwrap_or(*limits::OPSETS.end()), ..Place::default() };
    let mut importer =
        Importer { functions, folder, names: Names::default(), entries: 0, expanded_bytes: 0 };

    let declared = |infos: &[&proto::ValueInfo], role: &str| -> Result<Vec<_>> {
        let one = |info: &&proto::ValueInfo| {
            info.signature().map_err(|error| error.at(format_args!("{role} {:?}", info.name)))
        };
        infos.iter().map(one).collect()
    };
    let (overridable, inputs) = graph.weights_and_inputs();
    let inputs = declared(&inputs, "input")?;
    let outputs = declared(&graph.output.iter().collect::<Vec<_>>(), "output")?;
    let overridable: Vec<_> = overridable.iter().filter_map(|info| info.signature().ok()).collect();

    importer.names.open_graph();
    let types: Vec<_> = graph.output.iter().map(proto::ValueInfo::element_code).collect();
    let (draft, input_ids, output_ids) = importer.graph(&graph, &place, Some(&types))?;
    let overridable_ids =
        overridable.iter().map(|input| importer.required(&input.name)).collect::<Result<_>>()?;
    let values = importer.names.close_graph().values;
    Ok((
        draft.finish(input_ids, output_ids, values, folder)?,
        Interface { inputs, overridable, overridable_ids, outputs },
    ))
}

/// Where a list of nodes stands.
#[derive(Clone, Default)]
struct Place<'a> {
    opset: i64,
    condition: Option<ValueId>,
    /// The attributes of the innermost call of a function.
    bindings: Bindings<'a>,
    /// The functions that are being expanded, and the names of their calls.
    calls: Vec<&'a proto::Function>,
    prefix: String,
    depth: usize,
}

impl Place<'_> {
    fn nested(&self) -> Result<Self> {
        Ok(Self { depth: limits::NESTING.check(self.depth as u128 + 1)?, ..self.clone() })
    }
}

enum Weight<'a> {
    Dense(&'a proto::Tensor),
    Sparse(&'a proto::SparseTensor),
}

/// A graph whose nodes are not yet in order.
#[derive(Default)]
struct Draft<'a> {
    nodes: Vec<Node>,
    weights: Vec<(ValueId, Weight<'a>)>,
}

impl Draft<'_> {
    fn finish(
        self,
        inputs: Vec<ValueId>,
        outputs: Vec<ValueId>,
        values: usize,
        folder: &ModelFolder,
    ) -> Result<Graph> {
        let nodes = order::in_order(self.nodes, &outputs, values)?;
        let mut graph = Graph {
            inputs,
            outputs,
            weights: Vec::new(),
            producers: order::producers(&nodes, values),
            nodes,
        };
        let layouts = graph.weight_layouts();
        let decode = |(id, weight): &(ValueId, Weight)| -> Result<(ValueId, Array)> {
            let (array, name) = match weight {
                Weight::Dense(tensor) => (file::dense(tensor, folder), &tensor.name),
                Weight::Sparse(tensor) => (file::sparse(tensor, folder), &tensor.values.name),
            };
            let array = array.and_then(|array| layouts(*id, &array));
            Ok((*id, array.map_err(|error| error.at(format_args!("weight {name:?}")))?))
        };
        let weights = self.weights.iter().map(decode).collect::<Result<_>>()?;
        drop(layouts);
        graph.weights = weights;
        Ok(graph)
    }
}

struct Importer<'a> {
    functions: Functions<'a>,
    folder: &'a ModelFolder,
    names: Names,
    entries: u128,
    expanded_bytes: u128,
}

/// A node that the importer adds, with one output.
fn helper(
    operator: &'static Operator,
    name: &str,
    inputs: &[ValueId],
    output: ValueId,
    place: &Place,
) -> Node {
    Node {
        name: name.into(),
        operator,
        opset: place.opset,
        inputs: inputs.iter().copied().map(Some).collect(),
        outputs: vec![Some(output)],
        named_outputs: 1,
        attributes: AttributeList::default(),
        condition: place.condition,
        body: None,
        seed: 0,
    }
}

fn subgraph<'a>(attributes: &Bindings<'a>, name: &str) -> Result<&'a proto::Graph> {
    let attribute =
        attributes.iter().find(|(known, _)| *known == name).ok_or_else(|| missing(name))?;
    attribute.1.g.as_deref().ok_or_else(|| invalid!("the attribute `{name}` must be a graph"))
}

impl<'a> Importer<'a> {
    fn required(&mut self, name: &str) -> Result<ValueId> {
        self.names.find(name)?.ok_or_else(|| invalid!("nothing defines the value {name:?}"))
    }

    /// The graph that has just been opened, with its inputs and outputs. The main graph's outputs are
    /// given the element `types` that it declares.
    fn graph(
        &mut self,
        graph: &'a proto::Graph,
        place: &Place<'a>,
        types: Option<&[i64]>,
    ) -> Result<(Draft<'a>, Vec<ValueId>, Vec<ValueId>)> {
        let (_, inputs) = graph.weights_and_inputs();
        let inputs =
            inputs.iter().map(|input| self.names.define(&input.name)).collect::<Result<_>>()?;
        let mut draft = Draft::default();
        let mut outputs = self.block(graph, place, &mut draft)?;
        for (index, (id, &code)) in outputs.iter_mut().zip(types.unwrap_or_default()).enumerate() {
            let result = std::mem::replace(id, self.names.fresh());
            let node = helper(&operators::OUTPUT, &graph.output[index].name, &[result], *id, place);
            draft.nodes.push(Node { attributes: AttributeList::of_int("to", code), ..node });
        }
        Ok((draft, inputs, outputs))
    }

    /// Adds a graph's weights and nodes to `draft`, and returns its outputs.
    fn block(
        &mut self,
        graph: &'a proto::Graph,
        place: &Place<'a>,
        draft: &mut Draft<'a>,
    ) -> Result<Vec<ValueId>> {
        for tensor in &graph.initializer {
            draft.weights.push((self.names.define(&tensor.name)?, Weight::Dense(tensor)));
        }
        for tensor in &graph.sparse_initializer {
            draft.weights.push((self.names.define(&tensor.values.name)?, Weight::Sparse(tensor)));
        }
        self.nodes(&graph.node, place, draft)?;
        graph.output.iter().map(|output| self.required(&output.name)).collect()
    }

    fn nodes(
        &mut self,
        nodes: &'a [proto::Node],
        place: &Place<'a>,
        draft: &mut Draft<'a>,
    ) -> Result<()> {
        self.entries += nodes.len() as u128;
        limits::ENTRIES.check(self.entries)?;
        if !place.calls.is_empty() {
            self.expanded_bytes +=
                nodes.iter().map(|node| node.encoded_len() as u128).sum::<u128>();
            limits::EXPANDED.check(self.expanded_bytes)?;
        }
        // All names come first, since a file need not list its nodes in order.
        let mut define =
            |name: &String| (!name.is_empty()).then(|| self.names.define(name)).transpose();
        let outputs: Vec<Vec<_>> = nodes
            .iter()
            .map(|node| node.output.iter().map(&mut define).collect())
            .collect::<Result<_>>()?;
        for (node, outputs) in nodes.iter().zip(outputs) {
            let name = [&node.name].into_iter().chain(&node.output).find(|name| !name.is_empty());
            let name = place.prefix.clone() + name.map_or("", |name| name);
            let at =
                |error: Error| error.at(format_args!("{} {name:?}", node.op_type.escape_debug()));
            self.node(node, &name, outputs, place, draft).map_err(at)?;
        }
        Ok(())
    }

    fn node(
        &mut self,
        node: &'a proto::Node,
        name: &str,
        outputs: Vec<Option<ValueId>>,
        place: &Place<'a>,
        draft: &mut Draft<'a>,
    ) -> Result<()> {
        let inputs: Vec<_> =
            node.input.iter().map(|name| self.names.find(name)).collect::<Result<_>>()?;
        let mut attributes = Bindings::new();
        for attribute in &node.attribute {
            let bound = place.bindings.iter().find(|(name, _)| *name == attribute.ref_attr_name);
            match (&*attribute.ref_attr_name, bound) {
                // A hint of the first opsets, about memory alone.
                _ if attribute.name == "consumed_inputs" && place.opset < 6 => {}
                ("", _) => attributes.push((&attribute.name, attribute)),
                (_, Some(&(_, value))) => {
                    self.expanded_bytes += value.encoded_len() as u128;
                    limits::EXPANDED.check(self.expanded_bytes)?;
                    attributes.push((&attribute.name, value));
                }
                (_, None) => {}
            }
        }
        let operator = match callee(node, &self.functions)
            .map_err(|name| Error::UnsupportedOperators { names: vec![name] })?
        {
            Callee::Operator(operator) => operator,
            Callee::Function(function) => {
                let place =
                    Place { bindings: attributes, prefix: format!("{name}/"), ..place.nested()? };
                return self.inline(function, &inputs, &outputs, place, draft);
            }
        };
        let most = operator.max_inputs;
        require!(inputs.len() <= most, "it has {} inputs, and takes at most {most}", inputs.len());
        let (of_steps, attributes): (Bindings, Bindings) = attributes
            .into_iter()
            .partition(|(name, _)| operator.steps.is_some_and(|steps| steps.accepts(name)));
        let list = AttributeList::new(&attributes, operator.attributes, self.folder)?;
        if operator.name == "If" {
            let condition =
                inputs.first().copied().flatten().ok_or_else(|| invalid!("input 0 is missing"))?;
            return self.branches(&attributes, name, condition, &outputs, place, draft);
        }
        let body = match operator.steps {
            Some(steps) => {
                let attributes = AttributeList::new(&of_steps, steps.attributes, self.folder)?;
                Some(recurrence::body(
                    Node { attributes, ..helper(steps, name, &[], 0, place) },
                    &inputs,
                ))
            }
            None if operator.accepts("body") => {
                Some(self.body(subgraph(&attributes, "body")?, place)?)
            }
            None => None,
        };
        draft.nodes.push(Node {
            name: name.into(),
            operator,
            opset: place.opset,
            inputs,
            named_outputs: outputs.iter().flatten().count(),
            outputs,
            attributes: list,
            condition: place.condition,
            body,
            seed: if operator.accepts("seed") {
                seed_of(&format!(
                    "{}{}",
                    place.prefix,
                    node.output.first().map_or("", |name| name)
                ))?
            } else {
                0
            },
        });
        Ok(())
    }

    fn inline(
        &mut self,
        function: &'a proto::Function,
        inputs: &[Option<ValueId>],
        outputs: &[Option<ValueId>],
        mut place: Place<'a>,
        draft: &mut Draft<'a>,
    ) -> Result<()> {
        require!(
            place.calls.iter().all(|&caller| !std::ptr::eq(caller, function)),
            "the function calls itself"
        );
        let fits = inputs.len() <= function.input.len() && outputs.len() <= function.output.len();
        require!(
            fits,
            "the function takes {} inputs, and gives {} outputs",
            function.input.len(),
            function.output.len()
        );
        self.expanded_bytes += function.encoded_len() as u128;
        limits::EXPANDED.check(self.expanded_bytes)?;
        limits::ATTRIBUTES.check(
            (function.attribute.len() + function.defaults.len()).max(place.bindings.len()) as u128,
        )?;
        let defaults = function.defaults.iter().map(|attribute| (&*attribute.name, attribute));
        for (name, _) in &place.bindings {
            let is_known = function.attribute.iter().any(|known| known == name)
                || defaults.clone().any(|(known, _)| known == *name);
            require!(is_known, "the function has no attribute {name:?}");
        }
        place.bindings.extend(defaults);
        place.calls.push(function);
        place.opset = opset(&function.opset_import)?.unwrap_or(place.opset);

        self.names.open_block(true);
        for (index, name) in function.input.iter().enumerate() {
            self.names.bind(name, inputs.get(index).copied().flatten())?;
        }
        self.nodes(&function.node, &place, draft)?;
        let identity = operators::find("Identity").expect("it is in the table");
        for (name, output) in function.output.iter().zip(outputs) {
            if let Some(output) = *output {
                draft.nodes.push(helper(
                    identity,
                    &(place.prefix.clone() + name),
                    &[self.required(name)?],
                    output,
                    &place,
                ));
            }
        }
        self.names.close_block();
        Ok(())
    }

    /// Inlines both branches of an `If`, each under a flag, and picks each output from the one that ran.
    fn branches(
        &mut self,
        attributes: &Bindings<'a>,
        name: &str,
        condition: ValueId,
        outputs: &[Option<ValueId>],
        place: &Place<'a>,
        draft: &mut Draft<'a>,
    ) -> Result<()> {
        let mut results = Vec::new();
        for (attribute, is_then) in [("then_branch", 1), ("else_branch", 0)] {
            let branch = subgraph(attributes, attribute)?;
            require!(branch.weights_and_inputs().1.is_empty(), "`{attribute}` cannot have inputs");
            require!(
                branch.output.len() == outputs.len(),
                "it has {} outputs, and `{attribute}` has {}",
                outputs.len(),
                branch.output.len()
            );
            let flag = self.names.fresh();
            let node = helper(&operators::BRANCH, name, &[condition], flag, place);
            draft.nodes.push(Node { attributes: AttributeList::of_int("when", is_then), ..node });
            self.names.open_block(false);
            results.push(self.block(
                branch,
                &Place { condition: Some(flag), ..place.nested()? },
                draft,
            )?);
            self.names.close_block();
        }
        let merge = operators::find("If").expect("it is in the table");
        for (index, output) in outputs.iter().enumerate() {
            let inputs = [condition, results[0][index], results[1][index]];
            draft.nodes.extend(output.map(|output| helper(merge, name, &inputs, output, place)));
        }
        Ok(())
    }

    fn body(&mut self, graph: &'a proto::Graph, place: &Place<'a>) -> Result<Box<Subgraph>> {
        self.names.open_graph();
        let (draft, mut inputs, outputs) =
            self.graph(graph, &Place { condition: None, ..place.nested()? }, None)?;
        let frame = self.names.close_graph();
        inputs.extend(frame.captures.iter().map(|[_, own]| own));
        Ok(Box::new(Subgraph {
            schedule: Schedule::of_body(
                draft.finish(inputs, outputs, frame.values, self.folder)?.into(),
                false,
            ),
            captures: frame.captures.iter().map(|[outer, _]| *outer).collect(),
            outputs: graph.output.iter().map(|output| output.signature().ok()).collect(),
        }))
    }
}

/// The first eight bytes of the digest of a name's bytes, so that no two nodes draw the same numbers.
fn seed_of(name: &str) -> Result<u64> {
    let digest = ByteTensor::from_vec([name.len()], name.into())?.try_digest()?;
    Ok(u64::from_le_bytes(digest.as_bytes().as_chunks().0[0]))
}
