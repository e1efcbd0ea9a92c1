use proptest::prelude::*;

use crate::advice::{Assessment, Policy};
use crate::model::{Bytes, Inventory, Seconds, UnixTime};
use crate::slurm::sacct::{Runs, this_run};

fn read(text: &[u8]) -> std::io::Result<Runs> {
    super::read(text, Runs::default())
}

#[test]
fn the_epilogue_takes_only_its_own_run() {
    let rows = "JobID|JobIDRaw|UID|Start\n131|131|2002|1519894800\n131|131|2001|1700000000\n126_1|127|2001|1800000000\n126_2|126|2001|1800000000\n";
    let runs = read(rows.as_bytes()).unwrap().runs;
    let found =
        |raw| this_run(&runs, raw, 2001, Some(UnixTime(1_800_000_001.0))).map(|run| run.id.to_string());
    assert_eq!([131, 126].map(found), [None, Some("126_2".into())]);
}

#[test]
fn a_partitions_limit_is_looked_up() {
    let runs = read("JobID|Partition|Timelimit\n120|main|Partition_Limit\n".as_bytes()).unwrap().runs;
    assert_eq!(runs[0].job(&crate::model::fixtures::inventory()).0.time_limit(), Some(Seconds(172_800.0)));
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn figures_and_names_come_back_as_they_were_written(
        name in "[a-z][a-z |;,=é]{0,12}[a-z]",
        delimiter in prop::sample::select(vec!["|", ";", ",", "\t", "~~"]),
        seconds in 1..9_000_000_u32,
        kib in 1..1_u64 << 32,
        order in Just(vec![0, 1, 2, 3, 4]).prop_shuffle(),
    ) {
        let elapsed = Seconds(seconds.into()).slurm_form();
        let memory = format!("{kib}K");
        let rows = [["JobID", "JobName", "Elapsed", "MaxRSS", "State"], ["5", &name, &elapsed, "", "FAILED"], ["5.batch", "batch", &elapsed, &memory, "FAILED"]];
        let text = rows.map(|row| order.iter().map(|&index| row[index]).collect::<Vec<_>>().join(delimiter)).join("\n");
        let job = read(text.as_bytes()).unwrap().runs[0].job(&Inventory::default()).0;
        prop_assert_eq!((job.elapsed.0, job.memory().value().unwrap().peak), (f64::from(seconds), Bytes::kib(kib)));
        prop_assert_eq!(job.submission.name, Some(name));
    }

    #[test]
    fn any_rows_are_refused_or_reported(
        cells in prop::collection::vec(
            r#"|[0-9]|7\.(0|batch)|7_\[[0-9:%,-]{0,6}\]|4294967293|9{19}[KPcn]?|[0-9:-]{1,9}|COMPLETED|TIMEOUT|cpu=[0-9]{1,10},mem=[09]G,node=[09]|é\+|"|\n"#,
            0..40,
        ),
    ) {
        let rows: Vec<String> = cells.chunks(8).enumerate().map(|(index, row)| format!("7{}|{}", ["", ".0", ".batch"][index % 3], row.join("|"))).collect();
        let text = format!("JobID|State|Elapsed|AllocTRES|ReqMem|NTasks|MaxRSS|TotalCPU|JobName\n{}", rows.join("\n"));
        match read(text.as_bytes()) {
            Err(error) => prop_assert!(error.to_string().starts_with("line "), "{error}"),
            Ok(runs) => for run in runs.runs {
                let part = Assessment::of(run.job(&Inventory::default()).0, &Inventory::default(), &Policy::default());
                prop_assert!(crate::render::report(&[part]).is_ascii());
            },
        }
    }
}
