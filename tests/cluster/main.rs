//! The product's behaviour on real Slurm. Tests named `core_*` also run on the other releases and on cgroup v2;
//! `newer_*` run only on those other releases, and `oldest_*` only on 22.05. `systemd_*` need `ci/vm systemd`.
//! `oldest_slow_*` run only under `ci/test --all`.

mod accuracy;
mod admin_comment;
mod advice;
mod amd;
mod auto;
mod checkup;
mod command;
mod data_output;
mod doctor;
mod endings;
mod faults;
mod fleet;
mod gpu_driver;
mod gpu_findings;
mod gpu_kinds;
mod gpus;
mod hangs;
mod hardware;
#[path = "../harness/mod.rs"]
mod harness;
mod history;
mod idle_action;
mod idle_warning;
mod interactive;
mod job_kinds;
mod late;
mod logging;
mod manual;
mod nodes;
mod options;
mod output;
mod pages;
mod programs;
mod prometheus;
mod queries;
mod real_sites;
mod security;
mod settings;
mod sites;
mod staff;
mod systemd;
mod upgrade;
mod watch;
mod workflows;
