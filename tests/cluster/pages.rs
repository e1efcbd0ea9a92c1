//! `--html`, in headless Chromium, and `portal_url`.

use serde_json::{Value, json};

use crate::harness::{Cluster, Page};

const HOSTILE: &str = "<img src=x onerror=alert(1)></title>&amp;";

/// Checks what holds for every page on a desktop and on a dark phone, and returns what was seen.
fn check(page: &Page) -> Value {
    let [desktop, _] = [(1000, false), (360, true)].map(|(width, is_dark)| {
        let seen = page.look(width, is_dark);
        assert_eq!(
            [&seen["is_dark"], &seen["overflow"], &seen["fetched"]],
            [&json!(is_dark), &json!(0), &json!(0)],
            "{seen}"
        );
        assert!(
            seen["smallest_font"].as_f64().unwrap() >= 11.0
                && seen["least_contrast"].as_f64().unwrap() >= 4.5,
            "{seen}"
        );
        seen
    });
    desktop
}

#[track_caller]
fn assert_in_order(text: &str, phrases: &[&str]) {
    phrases.iter().fold(text, |rest, phrase| {
        rest.split_once(phrase).unwrap_or_else(|| panic!("{phrase:?} is not next in\n{text}")).1
    });
}

#[test]
fn a_job_has_its_verdict_first_and_a_timeline_for_everything() {
    let cluster = Cluster::shared();
    cluster
        .settings("portal_url = 'https://portal.example.org/job/{job}?on={node}&from={start}&to={end_ms}'");
    let job = cluster.sbatch(
        "-J train -w n2 --gres=gpu:2 -c8 --mem=8G -t 4:00:00",
        "srun workload hold=300 sleep=6; srun bash -c 'workload hold=900 sleep=14 & gpu-load -m 30000 90 14; wait'",
    );
    let start = job.records(1)[0]["parts"][0]["job"]["started_at"].as_f64().unwrap();
    let link = format!("https://portal.example.org/job/{}?on=n2&from={start}&to=", job.id);
    assert!(job.output().contains(&link));
    cluster.settle();
    let page = Page::new("job", &cluster.alice("rightsize --html job.html; cat job.html"));
    let seen = check(&page);
    let order = [
        "(train)",
        "[unused-gpu]",
        "#SBATCH --gres=gpu:1",
        "Requested against used",
        "Over time",
        "step 0",
        "step 1",
        "Steps",
    ];
    assert_in_order(seen["text"].as_str().unwrap(), &order);
    assert_in_order(&page.print(), &order);
    assert_in_order(&seen["charts"].to_string(), &["CPU", "Memory", "GPU 0", "GPU 1"]);
    assert!(
        seen["idle_phases"].as_u64().unwrap() >= 2 && seen["links"][0].as_str().unwrap().starts_with(&link)
    );

    let slip = cluster.user("alice", &format!("rightsize --html slurm-{}.out", job.id));
    assert!(slip.status == 1 && slip.stderr.contains("left alone") && job.output().contains(&link));
}

#[test]
fn an_array_a_history_and_the_cluster_keep_a_hostile_name_as_text() {
    let cluster = Cluster::with_site("");
    let job = cluster.sbatch(
        &format!("-J '{HOSTILE}' --array=1-12 --mem=4G"),
        "workload hold=$((SLURM_ARRAY_TASK_ID * 20)) sleep=3",
    );
    job.records(12);
    cluster.settle();
    for (name, call, order) in [
        (
            "array",
            job.id.to_string(),
            ["12 COMPLETED", "#SBATCH --mem=", "Requested against used", "The spread"],
        ),
        ("history", "history".into(), [HOSTILE, "#SBATCH --mem=", "Requested against used", "The spread"]),
        ("cluster", "cluster".into(), ["Could be freed", "By user", "alice", HOSTILE]),
    ] {
        let seen = check(&Page::new(name, &cluster.alice(&format!("rightsize {call} --html -"))));
        assert_in_order(seen["text"].as_str().unwrap(), &order);
    }
}

/// A real record, stretched to a month and copied to 64 nodes.
#[test]
fn five_hundred_and_twelve_gpus_over_thirty_days_are_readable() {
    let cluster = Cluster::shared();
    let job = cluster.sbatch(
        "--gres=gpu:4",
        "for d in 0 1 2; do (sleep $d; gpu-load -d $d $((95 - d * 30)) 6) & done; wait",
    );
    let mut record = job.records(1).remove(0);
    let stored = &mut record["parts"][0]["job"];
    stretch(stored, 30.0 * 86_400.0 / stored["nodes"][0]["report"]["sampled"]["watched"].as_f64().unwrap());
    stored["elapsed"] = json!(30 * 86_400);
    stored["accounting"] = Value::Null;
    stored["request"]["value"]["time_limit"] = json!(32 * 86_400);
    stored["allocation"]["cpus"] = json!(64);
    let node = |number| {
        let mut node = stored["nodes"][0].clone();
        let gpus = node["report"]["sampled"]["gpus"]["value"].as_array_mut().unwrap();
        *gpus = (0..8)
            .map(|slot| gpus[if number % 16 == 5 { slot % 4 } else { usize::from(number % 7 == 3) }].clone())
            .collect();
        node["name"] = json!(format!("gpu-{number:02}"));
        node
    };
    stored["nodes"] = (0..64).map(node).collect();
    stored["allocation"]["gpus"] = json!(512);
    cluster.put("/home/alice/month", format!("{record}\n"));
    let html = cluster.alice(&format!("cat month >.local/state/rightsize/$(ls .local/state/rightsize); PATH=/usr/local/bin rightsize {} --html month.html", job.id));
    let html = html + &cluster.root("cat /home/alice/month.html");
    let seen = check(&Page::new("month", &html));
    assert_in_order(
        seen["text"].as_str().unwrap(),
        &["512 GPUs", "30-00:00:00", "Each GPU", "gpu-00", "gpu-63"],
    );
    assert!(html.len() < 1_000_000 && seen["charts"].as_array().unwrap().len() == 3 + 64);
}

fn stretch(value: &mut Value, factor: f64) {
    let is_a_length =
        |key: &str| ["watched", "sampled", "observed", "step", "during", "time", "cpu_time"].contains(&key);
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| stretch(item, factor)),
        Value::Object(fields) => {
            for (key, field) in fields {
                match field.as_f64() {
                    Some(seconds) if is_a_length(key) => *field = json!(seconds * factor),
                    _ => stretch(field, factor),
                }
            }
        }
        _ => {}
    }
}
