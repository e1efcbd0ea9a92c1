//! Writes settings in YAML, Groovy and Python. The lines are ASCII, and a user's name in them stays text.

use std::fmt::Write;

use super::growth::{Growth, Line};
use super::{Form, Part, Value};
use crate::model::{Resource, Tool};

/// A summary indents these lines, and has 80 columns.
const WIDTH: usize = 76;

/// A rule or a process, with the parts of its request that are to be written.
pub type Entry<'a> = (&'a str, Vec<&'a Part>);

struct Setting<'a> {
    resource: Resource,
    key: &'static str,
    value: &'a Value,
}

/// Returns no line at all if there is no setting.
pub fn lines(tool: Tool, entries: &[Entry<'_>]) -> Vec<String> {
    let arguments = || {
        let all = entries.iter().flat_map(|(_, parts)| settings(parts));
        all.map(|setting| format!("{}={}", setting.key, python(setting.value))).collect::<Vec<_>>().join(", ")
    };
    match tool {
        _ if entries.iter().all(|(_, parts)| settings(parts).next().is_none()) => Vec::new(),
        Tool::Snakemake => snakemake(entries),
        Tool::Nextflow => nextflow(entries),
        Tool::Submitit => wrapped(&format!("executor.update_parameters({})", arguments()), 0),
        Tool::Dask => wrapped(&format!("{},", arguments()), 0),
    }
}

fn settings<'a>(parts: &'a [&'a Part]) -> impl Iterator<Item = Setting<'a>> {
    parts.iter().filter_map(|part| match &part.form {
        Form::Setting(key, value) => Some(Setting { resource: part.resource, key, value }),
        Form::Instruction(_) => None,
    })
}

/// Breaks a line at its spaces. All three languages go on after such a break, as their lines are written here.
fn wrapped(line: &str, indent: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in line.split(' ') {
        match lines.last_mut() {
            Some(last) if last.len() + 1 + word.len() <= WIDTH => last.extend([" ", word]),
            Some(_) => lines.push(format!("{:indent$}    {word}", "")),
            None => lines.push(format!("{:indent$}{word}", "")),
        }
    }
    lines
}

fn snakemake(entries: &[Entry<'_>]) -> Vec<String> {
    let mut threads = Vec::new();
    let mut resources = Vec::new();
    for (name, parts) in entries {
        let name = quoted(name);
        let mut heading = Some(format!("  {name}:"));
        for Setting { key, value, .. } in settings(parts) {
            if key == "threads" {
                threads.push(format!("  {name}: {}", python(value)));
            } else {
                resources.extend(heading.take());
                resources.extend(wrapped(&format!("{key}: {}", python(value)), 4));
            }
        }
    }
    let section = |title: &str, body: Vec<String>| {
        if body.is_empty() { body } else { [vec![title.to_owned()], body].concat() }
    };
    [section("set-threads:", threads), section("set-resources:", resources)].concat()
}

/// Returns a string that is the same in YAML and in Python.
fn quoted(text: &str) -> String {
    let mut quoted = String::from('"');
    for character in text.chars() {
        let _ = match u32::from(character) {
            _ if character.is_ascii_graphic() && !"\"\\".contains(character) => write!(quoted, "{character}"),
            code @ ..=0xffff => write!(quoted, "\\u{code:04x}"),
            code => write!(quoted, "\\U{code:08x}"),
        };
    }
    quoted + "\""
}

/// Snakemake takes the value of a profile's setting for Python.
fn python(value: &Value) -> String {
    match value {
        Value::Count(count) => count.to_string(),
        Value::Decimal(hundredths) => (*hundredths as f64 / 100.0).to_string(),
        Value::Text(text) => quoted(text),
        Value::Growing(Growth { first, retry, ceiling }) => {
            let grown = format!("attempt * {}", python_line(*retry));
            let amount = if first == retry {
                grown
            } else {
                format!("{} if attempt == 1 else {grown}", python_line(*first))
            };
            ceiling.map_or_else(|| amount.clone(), |ceiling| format!("min({amount}, {ceiling})"))
        }
    }
}

fn python_line(Line { least, base, slope, beyond }: Line) -> String {
    let floor = beyond.map_or_else(
        || least.to_string(),
        |beyond| format!("({least} if input.size_mb <= {} else {})", beyond.input, beyond.least),
    );
    match base {
        _ if slope == 0.0 => floor,
        _ if base >= least && beyond.is_none() => format!("({base} + {slope} * input.size_mb)"),
        0 => format!("max({floor}, {slope} * input.size_mb)"),
        _ => format!("max({floor}, {base} + {slope} * input.size_mb)"),
    }
}

fn nextflow(entries: &[Entry<'_>]) -> Vec<String> {
    let mut lines = vec!["process {".to_owned()];
    for (name, parts) in entries.iter().filter(|(_, parts)| settings(parts).next().is_some()) {
        lines.push(format!("  withName: '{}' {{", selector(name)));
        for Setting { resource, key, value } in settings(parts) {
            match value {
                Value::Growing(growth) => {
                    lines.extend(groovy(key, *growth, if resource == Resource::Time { "min" } else { "MB" }));
                }
                _ => lines.push(format!("    {key} = {}", python(value))),
            }
        }
        lines.push("  }".into());
    }
    lines.push("}".into());
    lines
}

/// A Nextflow job does not show its input's size, so its lines are level.
fn groovy(key: &str, Growth { first, retry, ceiling }: Growth, unit: &str) -> Vec<String> {
    let grown = format!("{} * task.attempt", retry.least);
    let grown = match ceiling {
        Some(ceiling) => format!("1.{unit} * Math.min({grown}, {ceiling})"),
        None => format!("1.{unit} * ({grown})"),
    };
    if first == retry {
        return vec![format!("    {key} = {{ {grown} }}")];
    }
    vec![
        format!("    {key} = {{ task.attempt == 1 ? {}.{unit} :", first.least),
        format!("        {grown} }}"),
    ]
}

/// Returns a regular expression for a string in single quotes, which matches the process of a job named `name`.
fn selector(name: &str) -> String {
    let mut selector = String::new();
    for character in name.chars() {
        let _ = match character {
            // Nextflow turns the colons of a process's full name into underscores for Slurm.
            '_' => write!(selector, "[_:]"),
            _ if character.is_ascii_alphanumeric() => write!(selector, "{character}"),
            _ => write!(selector, r"\\x{{{:x}}}", u32::from(character)),
        };
    }
    selector
}
