//! Holds the forms to their promises.
//!
//! A line in `golden` is never changed or removed. To add a key or a code, add a line that has it.

use serde_json::{Value, json};

use super::frozen::Frozen;
use super::record_v1::{self, BadLine};
use super::{Unreadable, decode, decode_message, encode, encode_message, row_v1};
use crate::model::fixtures::Spec;
use crate::model::messages::{Handover, OutputMark, Reports, SamplerSetup, ScriptCall};
use crate::model::{Inventory, JobState, LiveNode, NodeReport, NodeUsage, Reason, Record, RecordPart};

const RECORDS: &str = include_str!("golden/record.jsonl");
/// The first release's epilogue wrote these on the test cluster.
const FIRST_RECORDS: &str = include_str!("../../tests/fixtures/store-format-1.jsonl");

type ReadAndWrite = fn(&[u8]) -> Vec<u8>;

fn through<T: Frozen>(line: &[u8]) -> Vec<u8> {
    encode(&decode::<T>(line).unwrap())
}

fn read(line: &[u8]) -> Record {
    record_v1::read(line, |_| true).unwrap().unwrap()
}

fn golden() -> [(&'static str, ReadAndWrite); 11] {
    [
        (include_str!("golden/row.jsonl"), |line| {
            row_v1::write(&row_v1::read(str::from_utf8(line).unwrap()).unwrap()).into()
        }),
        (RECORDS, |line| record_v1::write(&read(line))),
        (FIRST_RECORDS, |line| record_v1::write(&read(line))),
        (include_str!("golden/message.jsonl"), |line| encode_message(&decode_message(line).unwrap())),
        (include_str!("golden/setup.jsonl"), through::<SamplerSetup>),
        (include_str!("golden/script_call.jsonl"), through::<ScriptCall>),
        (include_str!("golden/file_mark.jsonl"), through::<OutputMark>),
        (include_str!("golden/handover.jsonl"), through::<Handover>),
        (include_str!("golden/reports.jsonl"), through::<Reports>),
        (include_str!("golden/frame.jsonl"), through::<LiveNode>),
        (include_str!("golden/inventory.jsonl"), through::<Inventory>),
    ]
}

/// Returns each value in `document`, containers included, under its JSON pointer.
fn values(document: &Value) -> Vec<(String, &Value)> {
    let mut found = vec![(String::new(), document)];
    let mut next = 0;
    while let Some((path, value)) = found.get(next).cloned() {
        let fields =
            value.as_object().into_iter().flatten().map(|(key, field)| (format!("{path}/{key}"), field));
        let items = value
            .as_array()
            .into_iter()
            .flatten()
            .enumerate()
            .map(|(index, item)| (format!("{path}/{index}"), item));
        found.extend(fields.chain(items));
        next += 1;
    }
    found
}

/// Returns the paths of the plain values in `released` that `written` lacks or has otherwise.
fn lost(released: &Value, written: &Value) -> Vec<String> {
    let is_kept = |path: &str, value: &Value| match value {
        Value::Object(_) => true,
        Value::Array(items) => {
            written.pointer(path).and_then(Value::as_array).is_some_and(|kept| kept.len() == items.len())
        }
        _ => written.pointer(path) == Some(value),
    };
    values(released).into_iter().filter(|(path, value)| !is_kept(path, value)).map(|(path, _)| path).collect()
}

fn parsed(bytes: &[u8]) -> Value {
    serde_json::from_slice(bytes).unwrap()
}

#[test]
fn every_released_form_reads_and_is_written_again_with_only_additions() {
    for (file, read_and_write) in golden() {
        assert!(file.lines().count() > 0);
        for line in file.lines().map(str::as_bytes) {
            assert_eq!(lost(&parsed(line), &parsed(&read_and_write(line))), [""; 0]);
        }
    }
}

#[test]
fn every_key_and_code_is_in_a_golden_file() {
    let sources = [
        include_str!("record_v1.rs"),
        include_str!("usage_v1.rs"),
        include_str!("programs_v1.rs"),
        include_str!("values_v1.rs"),
        include_str!("wire_v1.rs"),
        include_str!("inventory_v1.rs"),
        include_str!("reasons_v1.rs"),
    ];
    let declarations = sources
        .iter()
        .flat_map(|source| source.lines())
        .filter_map(|line| line.strip_prefix("    \"").or(line.strip_prefix("    (\"")));
    let names: Vec<&str> = declarations.filter_map(|line| line.split('"').next()).collect();
    let is_golden = |name: &&str| golden().iter().any(|(file, _)| file.contains(&format!("\"{name}\"")));
    assert!(names.len() > 300, "{}", names.len());
    assert_eq!(names.into_iter().filter(|name| !is_golden(name)).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn an_unknown_value_costs_no_more_than_the_part_that_holds_it() {
    let record = parsed(RECORDS.lines().nth(1).unwrap().as_bytes());
    let within_the_run = values(&record)
        .into_iter()
        .map(|(path, _)| path)
        .filter(|path| path.starts_with("/parts/0/job/") || path.starts_with("/parts/0/advice"));
    // Nothing can stand in for the id, which says whose record it is.
    for path in
        within_the_run.filter(|path| !["/parts/0/job/id", "/parts/0/job/id/raw"].contains(&path.as_str()))
    {
        let mut later = record.clone();
        *later.pointer_mut(&path).unwrap() = json!({"from a later release": [1]});
        let reread = parsed(&record_v1::write(&read(later.to_string().as_bytes())));
        let part: String =
            path.split_inclusive('/').take(if path.contains("/job/") { 5 } else { 4 }).collect();
        let elsewhere: Vec<_> = lost(&record, &reread)
            .into_iter()
            .filter(|lost| !lost.starts_with(part.trim_end_matches('/')))
            .collect();
        assert_eq!(elsewhere, [""; 0], "{path}");
    }
}

#[test]
fn a_node_and_a_gpu_each_decode_alone() {
    let run = Spec { nodes: 2, ..Spec::with_gpus(2, &[0.5, 0.25]) }.run();
    let mut line =
        parsed(&record_v1::write(&Record::new(vec![RecordPart { run: run.clone(), receipt: None }])));
    let job = &mut line["parts"][0]["job"];
    job["state"] = json!("HIBERNATED");
    job["fans"] = json!({"speed": 3});
    job["nodes"][0]["report"] = json!({"estimated": {}});
    job["nodes"][1]["report"]["sampled"]["gpus"]["value"][0] = json!("another vendor's");

    let reread = read(line.to_string().as_bytes()).parts.remove(0).run;
    assert_eq!(
        (reread.state, &reread.nodes[0].report),
        (JobState::Ended, &NodeReport::Missing(Reason::Unreadable))
    );
    assert_eq!(reread.gpus().map(|(_, gpu)| gpu.busy()).collect::<Vec<_>>(), [None, Some(0.25)]);
    assert_eq!(reread.nodes[1].usage().unwrap().cpu, run.nodes[1].usage().unwrap().cpu);
}

#[test]
fn a_later_version_is_named_and_an_absent_one_is_the_first() {
    let usage = Spec::new().node_usage();
    let mut message = parsed(&encode(&usage));
    message["version"] = json!(2);
    assert_eq!(decode::<NodeUsage>(message.to_string().as_bytes()), Err(Unreadable::OtherVersion(2)));
    message.as_object_mut().unwrap().remove("version");
    assert_eq!(decode(message.to_string().as_bytes()), Ok(usage));

    let later = RECORDS.lines().next().unwrap().replacen("\"format\":1", "\"format\":2", 1);
    assert_eq!(record_v1::read(later.as_bytes(), |_| true), Err(BadLine::LaterFormat(2)));
}
