//! `--gpu-log`.

use serde_json::{Value, json};

use crate::{Printed, feed, rightsize, rules};

fn log(text: &str, more: &[&str]) -> Printed {
    feed(rightsize(&[&["--json", "--gpu-log", "-"], more].concat()), text)
}

fn figures(printed: Printed) -> Value {
    let gpus = printed.json()["jobs"][0]["gpus"].as_array().unwrap().clone();
    gpus.iter()
        .map(|gpu| json!([gpu["utilization"], gpu["memory_peak_bytes"].as_u64().map(|bytes| bytes >> 20)]))
        .collect()
}

/// Two GPUs for four minutes: one is 40% and then 80% busy, the other idle.
fn sample_log() -> String {
    let row = |second: u32| {
        let time = format!("2025/01/01 00:{:02}:{:02}", second / 60, second % 60);
        format!(
            "{time}.100, 0, {} %, 9000 MiB, 250.50 W\n{time}.102, 1, 0 %, 0 MiB, 60.00 W\n",
            if second < 120 { 40 } else { 80 }
        )
    };
    format!(
        "timestamp, index, utilization.gpu [%], memory.used [MiB], power.draw [W]\n{}",
        (0..240).map(row).collect::<String>()
    )
}

#[test]
fn alone_it_gives_one_job_whose_other_figures_are_null() {
    let job = &log(&sample_log(), &[]).json()["jobs"][0];
    assert!(
        ["/id", "/state", "/elapsed_s", "/cpu/time_s", "/memory/peak_bytes"]
            .iter()
            .all(|path| job.pointer(path) == Some(&Value::Null))
    );
    assert_eq!((&job["gpus"][0]["energy_j"], rules(job)), (&json!(60_120), vec!["unused-gpu"]));
}

#[test]
fn every_form_gives_the_same_figures() {
    let clean = sample_log();
    let (header, rows) = clean.split_once('\n').unwrap();
    let bare = clean.replace(" %", "").replace(" MiB", "").replace(" W", "");
    let columns = ["--gpu-columns", "timestamp,index,utilization.gpu,memory.used,power.draw"];
    for (name, form, options) in [
        ("clean", clean.clone(), &[][..]),
        ("nounits", bare.clone(), &[]),
        ("noheader", rows.into(), &columns),
        (
            "repeated headers",
            clean.replace("\n2025/01/01 00:02:00.100", &format!("\n{header}\n2025/01/01 00:02:00.100")),
            &[],
        ),
        (
            "among other text",
            format!(
                "# help\n\"memory.used\"\n0: the default\n1: another\n# log\n{clean}# dmon\n0 40 12\n1 0 3\n"
            ),
            &[],
        ),
        ("a cut last line", format!("{clean}2025/01/01 00:04:00.100, 0, 8"), &[]),
        (
            "a prompt, CRLF and upper case",
            format!("$ nvidia-smi --query-gpu=index,memory.used\n{}", clean.to_uppercase())
                .replace('\n', "\r\n"),
            &[],
        ),
        ("a spreadsheet's", bare.replace(", ", ";").replace(".50", ",50").replace(".00\n", ",00\n"), &[]),
        (
            "no index",
            clean.replace(" index,", "").replace(".100, 0,", ".100,").replace(".102, 1,", ".102,"),
            &[],
        ),
    ] {
        assert_eq!(figures(log(&form, options)), json!([[0.6, 9000], [0.0, 0]]), "{name}");
    }
}

#[test]
fn a_bracketed_word_is_not_idleness() {
    let rows = "index, utilization.gpu [%], memory.used [MiB]\n0, [N/A], [Insufficient Permissions]\n1, 60 %, 900 MiB\n1, [Not Supported], 1100 MiB\n";
    assert_eq!(figures(log(rows, &[])), json!([[null, null], [0.6, 1100]]));
}

#[test]
fn what_cannot_be_read_is_named_by_line() {
    let clean = sample_log();
    log(clean.split_once('\n').unwrap().1, &[]).refuses("--gpu-columns");
    log(&clean.replacen("40 %", "9000 MiB", 1), &[])
        .refuses("line 2: \"9000 MiB\" is not a number from 0 to 100 %");
    log(&clean.replacen("2025/01/01", "01/02/2025", 1), &[])
        .refuses("line 2: \"01/02/2025 00:00:00.100\" is not a time");
}

#[test]
fn joined_to_a_job_only_its_run_counts() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let with = |start: &str| {
        std::fs::write(
            &file,
            format!("JobID|State|Start|Elapsed|AllocTRES\n5|COMPLETED|{start}|00:01:50|cpu=1,gres/gpu=2\n"),
        )
        .unwrap();
        log(&sample_log(), &["--sacct", file.path().to_str().unwrap(), "5"])
    };
    assert_eq!(figures(with("2025-01-01T00:02:05")), json!([[0.8, 9000], [0.0, 0]]));
    with("2025-01-01T07:00:00").refuses("another time zone");
}

/// Reads a log for job 5, which ran for ten minutes from 10:00 on 4 March 2025.
fn joined(text: &str, gpus: u32) -> Printed {
    let file = tempfile::NamedTempFile::new().unwrap();
    let row = format!("5|COMPLETED|2025-03-04T10:00:00|00:10:00|cpu=1,gres/gpu={gpus}");
    std::fs::write(&file, format!("JobID|State|Start|Elapsed|AllocTRES\n{row}\n")).unwrap();
    log(text, &["--sacct", file.path().to_str().unwrap(), "5"])
}

/// Returns the values of the keys, for each GPU.
fn values(printed: Printed, keys: &[&str]) -> Value {
    let gpus = printed.json()["jobs"][0]["gpus"].as_array().unwrap().clone();
    gpus.iter().map(|gpu| keys.iter().map(|&key| gpu[key].clone()).collect::<Value>()).collect()
}

#[track_caller]
fn warns(printed: Printed, warning: &str) -> Printed {
    assert!(printed.stderr.contains(warning), "{}", printed.stderr);
    printed
}

/// The layout of drivers up to 418, with two lines for each GPU. The second GPU is failing.
fn old_table(time: &str, percent: u32) -> String {
    format!(
        "Tue Mar  4 {time} 2025
+-----------------------------------------------------------------------------+
| NVIDIA-SMI 418.67       Driver Version: 418.67       CUDA Version: 10.1     |
|-------------------------------+----------------------+----------------------+
| GPU  Name        Persistence-M| Bus-Id        Disp.A | Volatile Uncorr. ECC |
| Fan  Temp  Perf  Pwr:Usage/Cap|         Memory-Usage | GPU-Util  Compute M. |
|===============================+======================+======================|
|   0  Tesla V100-SXM2...  On   | 00000000:1A:00.0 Off |                    0 |
| N/A   58C    P0   200W / 300W |   9000MiB / 16130MiB |    {percent:3}%   E. Process |
+-------------------------------+----------------------+----------------------+
|   1  GeForce GTX 108...  Off  | 00000000:1B:00.0 Off |                  N/A |
|ERR!   40C    P2   ERR! / 250W |    700MiB / 11178MiB |    ERR!      Default |
+-------------------------------+----------------------+----------------------+

+-----------------------------------------------------------------------------+
| Processes:                                                       GPU Memory |
|  GPU       PID   Type   Process name                             Usage      |
|=============================================================================|
|    0     31337      C   python                                     15000MiB |
+-----------------------------------------------------------------------------+
"
    )
}

const TABLE_WITH_MIG: &str = "\
Tue Mar  4 10:00:00 2025
| NVIDIA-SMI 570.86.15              Driver Version: 570.86.15      CUDA Version: 12.8     |
|=========================================+========================+======================|
|   3  NVIDIA A100-SXM4-80GB          On  |   00000000:C1:00.0 Off |                   On |
| N/A   33C    P0             N/A /  N/A  |     900MiB /  81920MiB |     N/A      Default |
|                                         |                        |              Enabled |
+-----------------------------------------+------------------------+----------------------+
| MIG devices:                                                                            |
|==================+==================================+===========+=======================|
|  3    1   0   0  |             850MiB / 40192MiB    | 42      0 |  3   0    2    0    0 |
|                  |                 0MiB / 65535MiB  |           |                       |
+------------------+----------------------------------+-----------+-----------------------+
";

#[test]
fn the_plain_table_is_read_among_a_jobs_output() {
    let output = "12 files, 3 left\n 40%|####      | 4/10 [00:01<00:02]\n";
    let text =
        [old_table("10:00:00", 40), old_table("10:00:30", 100), old_table("11:00:00", 10)].join(output);
    assert_eq!(figures(joined(&text, 2)), json!([[0.7, 9000], [null, 700]]));
    assert_eq!(
        values(joined(&text, 2), &["name", "energy_j", "peak_celsius", "vendor"]),
        json!([["Tesla V100-SXM2...", 12_000, 58, "nvidia"], ["GeForce GTX 108...", null, 40, "nvidia"]])
    );
    let labelled: String = text.lines().flat_map(|line| ["0: ", line, "\n"]).collect();
    assert_eq!(figures(joined(&labelled, 2)), json!([[0.7, 9000], [null, 700]]));
    log(&text.replace(" 40%  ", "140%  "), &[]).refuses("line 9: \"140%\" is not a number");
}

#[test]
fn mig_devices_in_a_table_are_not_gpus() {
    assert_eq!(figures(log(TABLE_WITH_MIG, &[])), json!([[null, 900]]));
    assert_eq!(values(log(TABLE_WITH_MIG, &[]), &["index", "power_w"]), json!([[3, null]]));
}

#[test]
fn several_tables_in_one_second_are_not_more_gpus() {
    let text: String = (0..5).map(|second| old_table(&format!("10:00:0{second}"), 50).repeat(4)).collect();
    assert_eq!(figures(log(&text, &[])), json!([[0.5, 9000], [null, 700]]));
}

#[test]
fn of_two_forms_in_a_file_the_log_is_read_and_not_the_snapshot() {
    let table = old_table("10:00:00", 20);
    let printed = log(&format!("{table}{}{table}", sample_log()), &[]);
    assert_eq!(figures(warns(printed, "table are left out")), json!([[0.6, 9000], [0.0, 0]]));
    let snapshot = "index, utilization.gpu [%]\n0, 0 %\n";
    let text = format!("{snapshot}{table}100 steps\n{}", old_table("10:00:05", 40));
    assert_eq!(figures(log(&text, &[])), json!([[0.3, 9000], [null, 700]]));
}

#[test]
fn dmon_is_read_with_any_columns() {
    let round = "# gpu   pwr gtemp mtemp    sm   mem    fb\n# Idx     W     C     C     %     %    MB\n\
                 \x20   0   250    70     -    90    30  8000\n    1    50    35     -     -     -     4\n";
    let text = format!("{round}epoch 1 done\n{round}    0   25");
    assert_eq!(figures(warns(log(&text, &[]), "last row is left out")), json!([[0.9, 8000], [null, 4]]));
    assert_eq!(
        values(log(&text, &[]), &["memory_activity", "power_w", "peak_celsius"]),
        json!([[0.3, 250.0, 70], [null, 50.0, 35]])
    );
    assert_eq!(figures(log("# gpu fb bar1\n# Idx MB MB\n 0 512 2\n", &[])), json!([[null, 512]]));
    log(&text.replacen("90", "9x", 1), &[]).refuses("line 3: \"9x\" is not a number");
}

#[test]
fn dmons_times_place_it_in_a_job_with_or_without_dates() {
    let rows = [("09:59:00", 0), ("10:01:00", 60), ("10:03:00", 80), ("10:11:00", 0)];
    for (name, date) in [("Date ", "20250304 "), ("", "")] {
        let rows = rows.map(|(time, percent)| format!(" {date}{time} 0 {percent}\n")).concat();
        assert_eq!(figures(joined(&format!("#{name}Time gpu sm\n{rows}"), 1)), json!([[0.7, null]]));
    }
    let over_midnight = "#Time gpu pwr\n23:59:50 0 100\n00:00:00 0 100\n";
    assert_eq!(values(log(over_midnight, &[]), &["energy_j"]), json!([[2000]]));
}

#[test]
fn dcgmi_dmon_is_read() {
    let round = "#Entity  DVNAM  GRACT  GPUTL  MCUTL  FBUSD  FBTTL  POWER    TMPTR  SMACT\nID    W   C\n\
                 GPU 1    NVIDIA H100 PCIe  0.250  N/A  0   4     81559  48.000   30     N/A\n\
                 GPU 0    NVIDIA H100 PCIe  0.700  75   20  6000  81559  301.500  66     0.420\n";
    let text = format!("{round}GPU 0 is ready\n{round}");
    assert_eq!(figures(log(&text, &[])), json!([[0.75, 6000], [0.25, 4]]));
    assert_eq!(
        values(log(&text, &[]), &["name", "sm_activity", "memory_activity", "power_w", "peak_celsius"]),
        json!([["NVIDIA H100 PCIe", 0.42, 0.2, 301.5, 66], ["NVIDIA H100 PCIe", null, 0.0, 48.0, 30]])
    );
    let slices = "# Entity  GRACT\n      Id\n GPU-I 0  0.000\n GPU-I 1  0.800\n";
    assert_eq!(figures(log(slices, &[])), json!([[0.0, null], [0.8, null]]));
    let with_whole = log(&format!("{slices}   GPU 0  0.400\n"), &[]);
    assert_eq!(figures(warns(with_whole, "MIG instances")), json!([[0.4, null]]));
}

#[test]
fn rocm_smi_is_read_and_a_second_die_has_no_power() {
    for no_power in ["0.0", "N/A", "N/A (Secondary die)"] {
        let round = |time: &str, percent: u32| {
            format!(
                "Tue Mar  4 {time} UTC 2025\ndevice,Temperature (Sensor edge) (C),Temperature (Sensor junction) (C),\
                 Average Graphics Package Power (W),GPU use (%),VRAM Total Used Memory (B)\n\
                 card0,50.0,72.0,400.0,{percent},2147483648\ncard1,41.0,N/A,{no_power},0,10485760\n\n\
                 device,Fan speed (%)\ncard0,99\n"
            )
        };
        let text = [round("09:00:00", 0), round("10:00:10", 60), round("10:00:20", 80)].concat();
        assert_eq!(figures(joined(&text, 2)), json!([[0.7, 2048], [0.0, 10]]));
        assert_eq!(
            values(joined(&text, 2), &["vendor", "power_w", "energy_j", "peak_celsius"]),
            json!([["amd", 400.0, 8000, 72], ["amd", null, null, 41]])
        );
    }
}

#[test]
fn amd_smi_is_read_in_its_several_layouts() {
    for text in [
        "timestamp,gpu,gfx_activity,umc_activity,vcn_activity,socket_power,edge,hotspot,mem,used_vram\n\
         1741082400,0,85,30,\"[0, 0]\",510,N/A,70,55,2048\n",
        "gpu,gfx_activity,umc_activity,vcn_activity,socket_power,hotspot,used_vram\n0,85,30,[N/A, N/A],510,70,2048\n",
        "gpu,power_usage,hotspot_temperature,gfx,mem,vram_used,vram_total\n0,510,70,85,30,2048,196592\n",
        "gpu,xcp,power_usage,hotspot_temperature,gfx,mem,vram_used,vram_total\n0,0,510,70,85,30,2.0,192.0\n",
    ] {
        assert_eq!(figures(log(text, &[])), json!([[0.85, 2048]]), "{text}");
        let others = values(log(text, &[]), &["vendor", "memory_activity", "power_w", "peak_celsius"]);
        assert_eq!(others, json!([["amd", 0.3, 510.0, 70]]), "{text}");
    }
}

#[test]
fn what_gives_no_load_is_refused_by_name_with_a_command() {
    for (text, name, command) in [
        ("pid, used_gpu_memory [MiB]\n77, 900 MiB\n", "--query-compute-apps", "--query-gpu=timestamp"),
        ("# gpu pid type sm mem command\n# Idx # C/G % % name\n 0 77 C 90 10 a.out\n", "pmon", "dmon -s"),
        (
            "\n======NVSMI LOG======\n    Gpu : 40 %\n",
            "line 2: this is nvidia-smi -q",
            "--query-gpu=timestamp",
        ),
        ("<?xml version=\"1.0\" ?>\n<nvidia_smi_log>\n", "XML", "--query-gpu=timestamp"),
        ("==== ROCm System Management Interface ====\n0 35.0c 90.0W 0%\n", "plain table", "--csv"),
        ("GPU  POWER  GPU_T  GFX%  MEM%\n  0  140 W  40 C  0 %  0 %\n", "amd-smi's plain", "--csv"),
        ("# gpu mclk pclk\n 0 1593 1410\n", "no sm, fb or pwr", "dmon -s"),
        ("#Entity SMCLK\nGPU 0 1410\n", "no GPUTL", "dmon -e"),
        ("device,Fan speed (%)\ncard0,20\n", "rocm-smi log has no", "--showuse"),
    ] {
        warns(log(text, &[]), command).refuses(name);
    }
}

fn untimed(rows: impl IntoIterator<Item = (u32, u32)>) -> String {
    let rows: Vec<String> =
        rows.into_iter().map(|(percent, mib)| format!("{percent} %, {mib} MiB\n")).collect();
    format!("utilization.gpu [%], memory.used [MiB]\n{}", rows.concat())
}

#[test]
fn untimed_rows_are_dealt_to_the_jobs_gpus() {
    let one_busy = untimed([(90, 7000), (0, 0)].repeat(10));
    assert_eq!(figures(warns(joined(&one_busy, 2), "dealt in turn")), json!([[0.9, 7000], [0.0, 0]]));
    let in_step = untimed((0..11).flat_map(|round| [(round * 10, 7000); 2]));
    assert_eq!(figures(joined(&in_step, 2)), json!([[0.5, 7000], [0.5, 7000]]));
    let in_pairs = untimed([(90, 7000), (0, 0)].repeat(20));
    assert_eq!(figures(joined(&in_pairs, 4)).as_array().unwrap().len(), 4);
}

#[test]
fn untimed_rows_that_plainly_differ_from_the_job_are_not_dealt_to_it() {
    let one_gpu = untimed((0..=100).map(|percent| (percent, 7000)));
    assert_eq!(figures(warns(joined(&one_gpu, 2), "do not alternate")), json!([[0.5, 7000]]));
    let whole_node = untimed([(90, 7000), (0, 0), (20, 300)].repeat(10));
    assert_eq!(figures(joined(&whole_node, 2)), json!([[0.9, 7000], [0.0, 0], [0.2, 300]]));
}

#[test]
fn untimed_rows_alone_show_their_period_or_get_a_warning() {
    let rounds = (0..30).flat_map(|round| [(60 + round % 3 * 10, 7000 + round), (0, 0), (0, 0), (0, 0)]);
    let printed = warns(log(&untimed(rounds), &[]), "taken to be 4 GPUs");
    assert_eq!(figures(printed), json!([[0.7, 7029], [0.0, 0], [0.0, 0], [0.0, 0]]));
    let cycling = untimed([(100, 7000), (0, 7000)].repeat(10));
    assert_eq!(figures(warns(log(&cycling, &[]), "cannot be told apart")), json!([[0.5, 7000]]));
    let from_a_loop = untimed([(50, 7000); 2]).repeat(5);
    assert_eq!(figures(log(&from_a_loop, &[])), json!([[0.5, 7000], [0.5, 7000]]));
}

#[test]
fn nul_bytes_are_passed_over_with_the_rows_that_they_cut() {
    let hole = "\0".repeat(3 << 20);
    let row = "0, 80 %, 9000 MiB\n";
    let text =
        format!("{hole}index, utilization.gpu, memory.used\n{row}0, 1\0\0{row}\0\0 MiB\n0, 5 %, 9\0\n{row}");
    assert_eq!(figures(warns(log(&text, &[]), "line 1: NUL bytes")), json!([[0.8, 9000]]));
}

#[test]
fn an_error_quotes_only_the_start_of_a_cell() {
    let cell = format!("4\u{1b}[2J{}", "7".repeat(5000));
    let printed = log(&sample_log().replacen("40 %", &cell, 1), &[]);
    assert!(printed.stderr.len() < 200, "{}", printed.stderr);
    printed.refuses("line 2: \"4?[2J777");
}

#[test]
fn a_jobs_output_between_rows_is_skipped() {
    let output = "\n2025-01-01 00:02:00,120 INFO epoch 3\n 40%|##  | 4/10\n2025/01/01 00:02:00.100";
    let text = sample_log().replace("\n2025/01/01 00:02:00.100", output);
    assert_eq!(figures(warns(log(&text, &[]), "2 such in all")), json!([[0.6, 9000], [0.0, 0]]));
}

#[test]
fn the_load_of_waking_an_empty_gpu_counts_as_none() {
    let text = "index, utilization.gpu, memory.used\n0, 5, 0\n1, 5, 65\n2, 5, 0\n3, 5, [N/A]\n\
                0, 10, 64\n1, 10, 65\n2, 11, 0\n3, 10, [N/A]\n";
    let printed = warns(log(text, &[]), "GPU 0 shows a load of 8%");
    assert_eq!(figures(printed), json!([[0.0, 64], [0.075, 65], [0.08, 0], [0.075, null]]));
    assert_eq!(figures(log("gpu,gfx,vram_used\n0,5,10\n", &[])), json!([[0.05, 10]]));
}

#[test]
fn power_alone_is_a_log() {
    let text = "timestamp, power.draw [W]\n1741082400, 250.00 W\n1741082430, 250.00 W\n";
    assert_eq!(
        values(log(text, &[]), &["utilization", "power_w", "energy_j"]),
        json!([[null, 250.0, 15_000]])
    );
}

#[test]
fn a_row_with_a_blank_index_is_not_another_gpu() {
    let printed = log("index, utilization.gpu\n[N/A], 10\n0, 60\n0, 80\n", &[]);
    assert_eq!(figures(warns(printed, "rows that name no GPU")), json!([[0.7, null]]));
}

#[test]
fn dmon_takes_only_the_rows_that_fit_its_header() {
    assert_eq!(figures(log("#gpu, sm, fb\n#Idx, %, MB\n0, 90, 800\n", &[])), json!([[0.9, 800]]));
    let then_a_query = "# gpu pwr sm\n 0 60 0\nindex, utilization.gpu, memory.used\n0, 70, 900\n0, 70, 900\n";
    assert_eq!(figures(log(then_a_query, &[])), json!([[0.7, 900]]));
    log("# gpu pwr sm\n 0 60\n", &[]).refuses("line 2: the row has 2 columns and the header 3");
}

#[test]
fn the_logs_of_two_nodes_in_one_file_get_a_warning() {
    let row = |node: u32, round: u32| {
        format!(
            "2026/03/04 10:{:02}:{}{node}.000, 0, {} %, {} MiB\n",
            round / 6,
            round % 6,
            node * 95,
            node * 19_000
        )
    };
    let read =
        |rows: String| log(&format!("timestamp, index, utilization.gpu [%], memory.used [MiB]\n{rows}"), &[]);
    let of_node = |node| (0..60).map(|round| row(node, round)).collect::<String>();
    warns(read(of_node(0) + &of_node(1)), "several nodes' GPUs, since their times go backwards");
    warns(read((0..120).map(|line| row(line % 2, line / 2)).collect()), "since their figures take turns");
    assert_eq!(read(of_node(1)).stderr, "");
}
