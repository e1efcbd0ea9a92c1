//! `sacct --json`, whose shape changes from release to release. Each job is turned into the rows that `sacct -P` gives.

use serde_json::Value;

use crate::model::{Seconds, StepId};
use crate::slurm::sacct::cells::Cells;
use crate::slurm::sacct::columns::{COUNT, Column};
use crate::slurm::sacct::row::Row;
use crate::slurm::sacct::runs::Runs;
use crate::slurm::sacct::step_named;

type Field = (Column, Option<String>);

/// A step's row, but for its job's ids, which may come later in the file.
pub struct Step {
    id: StepId,
    fields: Vec<Field>,
}

impl Step {
    pub fn of(step: &Value) -> Option<Self> {
        // "batch", 0, "123.batch", or an object that holds one of the first two.
        let name = [&step["step"]["id"], &step["step"]["id"]["step_id"]]
            .into_iter()
            .find_map(|id| text(id).or_else(|| id.as_u64().map(|id| id.to_string())))?;
        let id = step_named(name.rsplit('.').next()?)?;
        // What a step used is under "requested"; "consumed" is what it wrote.
        let usage = &step["tres"]["requested"];
        let fields = [
            (Column::State, text(&step["state"])),
            (Column::JobName, text(&step["step"]["name"])),
            (Column::NNodes, digits(&step["nodes"]["count"])),
            (Column::NTasks, digits(&step["tasks"]["count"])),
            (Column::TRESUsageInTot, tres(&usage["total"], true)),
            (Column::TRESUsageInMax, tres(&usage["max"], true)),
        ];
        Some(Self { id, fields: fields.into_iter().chain(times(&step["time"])).collect() })
    }
}

/// `90`, or `{"set": true, "infinite": false, "number": 90}`.
fn number(value: &Value) -> Option<u64> {
    let wrapped =
        || if value["set"] != false && value["infinite"] != true { value["number"].as_u64() } else { None };
    value
        .as_u64()
        .or_else(wrapped)
        .or_else(|| value.as_str()?.parse().ok())
        .filter(|number| !(0xffff_fffe..=0xffff_ffff).contains(number))
}

/// `"FAILED"`, or `["FAILED"]`.
fn text(value: &Value) -> Option<String> {
    value.as_str().or_else(|| value[0].as_str()).map(str::to_owned)
}

fn digits(value: &Value) -> Option<String> {
    number(value).map(|number| number.to_string())
}

fn clock(seconds: f64) -> String {
    format!("0:{seconds:.3}")
}

fn cpu_time(time: &Value) -> Option<String> {
    let part = |name: &str| {
        Some(Seconds(
            number(&time[name]["seconds"])? as f64 + number(&time[name]["microseconds"])? as f64 / 1e6,
        ))
    };
    let parts = part("user").zip(part("system")).map(|(user, system)| user + system);
    part("total").into_iter().chain(parts).reduce(Seconds::max).map(|time| clock(time.0))
}

/// In usage, CPU time counts in milliseconds.
fn tres(list: &Value, is_usage: bool) -> Option<String> {
    let item = |item: &Value| {
        let kind = item["type"].as_str()?;
        let count = number(&item["count"])?;
        let value = if is_usage && kind == "cpu" { clock(count as f64 / 1000.0) } else { count.to_string() };
        Some(
            item["name"]
                .as_str()
                .filter(|name| !name.is_empty())
                .map_or_else(|| format!("{kind}={value}"), |name| format!("{kind}/{name}={value}")),
        )
    };
    Some(list.as_array()?.iter().filter_map(item).collect::<Vec<_>>().join(","))
}

fn times(time: &Value) -> [Field; 5] {
    let moment = |name: &str| digits(&time[name]).filter(|digits| digits != "0");
    [
        (Column::Submit, moment("submission")),
        (Column::Start, moment("start")),
        (Column::End, moment("end")),
        (Column::ElapsedRaw, digits(&time["elapsed"])),
        (Column::TotalCPU, cpu_time(time)),
    ]
}

fn add_row(fields: &[Field], more: &[Field], runs: &mut Runs) -> Result<(), String> {
    let mut cells =
        Cells { plain_number: crate::import::dialect::decimal_point, text: [""; COUNT], may_be_cut: false };
    for (column, text) in fields.iter().chain(more) {
        cells.text[*column as usize] = text.as_deref().unwrap_or_default();
    }
    runs.add(Row::parse(&cells)?)
}

pub fn add_job(job: &Value, steps: Vec<Step>, runs: &mut Runs) -> Result<(), String> {
    let raw = number(&job["job_id"]).ok_or("a job has no job_id")?;
    let group = |name: &str| number(&job[name]["job_id"]).filter(|&id| id > 0);
    let waiting =
        text(&job["array"]["task"]).filter(|ranges| !ranges.is_empty() && !ranges.starts_with("0x"));
    let id = match (
        group("array"),
        number(&job["array"]["task_id"]),
        waiting,
        group("het").zip(number(&job["het"]["job_offset"])),
    ) {
        (Some(array), Some(task), ..) => format!("{array}_{task}"),
        (Some(array), _, Some(ranges), _) => format!("{array}_[{ranges}]"),
        (.., Some((leader, offset))) => format!("{leader}+{offset}"),
        _ => raw.to_string(),
    };
    let required = &job["required"];
    let limit = &job["time"]["limit"];
    let exit = &job["exit_code"];
    let signal = number(&exit["signal"]["id"]).or_else(|| number(&exit["signal"]["signal_id"]));
    let fields = [
        (Column::JobID, Some(id.clone())),
        (Column::JobIDRaw, Some(raw.to_string())),
        (Column::State, text(&job["state"]["current"])),
        (
            Column::ExitCode,
            Some(format!("{}:{}", number(&exit["return_code"]).unwrap_or(0), signal.unwrap_or(0))),
        ),
        (
            Column::TimelimitRaw,
            if limit["infinite"] == true { Some("UNLIMITED".into()) } else { digits(limit) },
        ),
        (Column::NNodes, digits(&job["allocation_nodes"])),
        (Column::ReqCPUS, digits(&required["CPUs"])),
        (
            Column::ReqMem,
            digits(&required["memory_per_cpu"]).filter(|mib| mib != "0").map(|mib| format!("{mib}Mc")),
        ),
        (Column::ReqTRES, tres(&job["tres"]["requested"], false)),
        (Column::AllocTRES, tres(&job["tres"]["allocated"], false)),
        (Column::JobName, text(&job["name"])),
        (Column::User, text(&job["user"])),
        (Column::Account, text(&job["account"])),
        (Column::Partition, text(&job["partition"])),
        (Column::QOS, text(&job["qos"])),
        (Column::Cluster, text(&job["cluster"])),
        (Column::NodeList, text(&job["nodes"])),
        (Column::WorkDir, text(&job["working_directory"])),
        (Column::SubmitLine, text(&job["submit_line"])),
        (Column::Comment, text(&job["comment"]["job"])),
        (Column::AdminComment, text(&job["comment"]["administrator"])),
        (Column::Constraints, text(&job["constraints"])),
    ];
    let in_job = |problem| format!("job {id}: {problem}");
    add_row(&fields, &times(&job["time"]), runs).map_err(in_job)?;
    for step in steps {
        let ids = [
            (Column::JobID, Some(format!("{id}.{}", step.id))),
            (Column::JobIDRaw, Some(format!("{raw}.{}", step.id))),
        ];
        add_row(&ids, &step.fields, runs).map_err(in_job)?;
    }
    Ok(())
}
