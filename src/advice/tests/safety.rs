//! The fourth promise, for any group of runs on any cluster with any ties.
//!
//! The request is judged from its text, by a model of `sbatch` that shares no code with the gate.

use proptest::prelude::*;
use proptest::sample::select;

use crate::advice::{Member, Policy, Unstarted, advise_with, script, typed};
use crate::model::fixtures::{Spec, inventory, known};
use crate::model::{
    Accounting, Association, Bytes, Caps, Inventory, JobId, JobState, Measured, MemoryRequest, NodeReport,
    Qos, Run, Seconds, StepId, StepRecord,
};
use crate::slurm::values;

/// A script's request, and what in the script depends on it.
#[derive(Clone, Debug)]
struct Script {
    spec: Spec,
    time_min: Option<Seconds>,
    signal_lead: Option<Seconds>,
    has_mincpus: bool,
    step_cpus: Option<u32>,
    step_memory: Option<Bytes>,
    ranks: Option<u32>,
}

/// What one run of it used, as shares of what it had.
#[derive(Clone, Debug)]
struct Usage {
    state: JobState,
    memory: f64,
    cores: f64,
    time: f64,
    gpus: f64,
    argument: u8,
    is_only_accounted: bool,
}

/// Every bound is one that the script's own request meets, since it did run.
#[derive(Clone, Debug)]
struct Site {
    longest: Option<f64>,
    most_memory: Option<f64>,
    most_cpu_time: Option<f64>,
    least_cpus: Option<f64>,
    least_memory: Option<f64>,
    needs_a_gpu: bool,
    caps_are_the_associations: bool,
    /// Whether the advice is given the bounds. They hold all the same.
    readable: (bool, bool),
}

fn share() -> impl Strategy<Value = f64> {
    prop_oneof![0.001..0.1, 0.001..0.4, 0.001..1.0]
}

fn sometimes<S: Strategy>(value: S) -> impl Strategy<Value = Option<S::Value>> {
    prop::option::weighted(0.25, value)
}

prop_compose! {
    fn any_script()(
        nodes in prop_oneof![Just(1_u32), 1..4_u32],
        tasks_per_node in prop_oneof![Just(1_u32), 1..4_u32],
        cpus_per_task in 1..33_u32,
        gpus_per_node in prop_oneof![Just(0_u32), 1..9_u32],
        spelling in 0..4_u8,
        mib in 1000..400_000_u64,
        minutes in 30..2000_u32,
        (time_min, signal_lead) in (sometimes(0.1..1.0), sometimes(0.01..0.5)),
        has_mincpus in prop::bool::weighted(0.2),
        (step_cpus, step_memory, ranks) in (sometimes(0.0..1.0), sometimes(0.01..1.0), sometimes(0.0..1.0)),
    ) -> Script {
        let memory = match spelling {
            0 => MemoryRequest::PerCpu(Bytes::mib(mib / u64::from(tasks_per_node * cpus_per_task))),
            1 if gpus_per_node > 0 => MemoryRequest::PerGpu(Bytes::mib(mib / u64::from(gpus_per_node))),
            _ => MemoryRequest::PerNode(Bytes::mib(mib)),
        };
        let spec = Spec { nodes, tasks_per_node, cpus_per_task, gpus_per_node, memory, time_limit: Seconds::minutes(minutes.into()), ..Spec::new() };
        Script {
            time_min: time_min.map(|share: f64| Seconds::minutes((f64::from(minutes) * share).ceil())),
            signal_lead: signal_lead.map(|share: f64| spec.time_limit * share),
            has_mincpus,
            step_cpus: step_cpus.map(|share| part(cpus_per_task, share).max(1)),
            step_memory: step_memory.map(|share: f64| Bytes::mib((spec.memory_per_node() * share).0 >> 20)),
            ranks: ranks.map(|share| part(gpus_per_node, share)).filter(|&ranks| ranks > 0),
            spec,
        }
    }
}

prop_compose! {
    fn any_usage()(
        state in prop_oneof![
            3 => Just(JobState::Completed),
            1 => select(vec![JobState::Failed, JobState::Cancelled, JobState::Timeout, JobState::OutOfMemory, JobState::Preempted, JobState::Running]),
        ],
        memory in share(), cores in share(), time in share(), gpus in 0.0..1.0, argument in 0..2_u8,
        is_only_accounted in prop::bool::weighted(0.2),
    ) -> Usage {
        let memory = if state == JobState::OutOfMemory { 1.0 } else { memory };
        let time = if state == JobState::Timeout { 1.0 } else { time };
        Usage { state, memory, cores, time, gpus, argument, is_only_accounted }
    }
}

prop_compose! {
    fn any_site()(
        (longest, most_memory, most_cpu_time) in (sometimes(1.0..2.5), sometimes(1.0..2.5), sometimes(1.0..2.5)),
        (least_cpus, least_memory) in (sometimes(0.0..1.0), sometimes(0.0..1.0)),
        needs_a_gpu in prop::bool::weighted(0.2),
        caps_are_the_associations in any::<bool>(),
        readable in (prop::bool::weighted(0.9), prop::bool::weighted(0.8)),
    ) -> Site {
        Site { longest, most_memory, most_cpu_time, least_cpus, least_memory, needs_a_gpu, caps_are_the_associations, readable }
    }
}

fn part(whole: u32, share: f64) -> u32 {
    (f64::from(whole) * share).round() as u32
}

fn all_cpus(spec: &Spec) -> u32 {
    spec.nodes * spec.cpus_per_node()
}

impl Site {
    fn qos(&self, spec: &Spec) -> Qos {
        let caps = Caps {
            time: self.longest.map(|factor| (spec.time_limit * factor).round_up_to(Seconds(60.0))),
            memory: self.most_memory.map(|factor| spec.memory_per_node().times(spec.nodes) * factor),
            cpu_time: self.most_cpu_time.map(|factor| spec.time_limit * f64::from(all_cpus(spec)) * factor),
            ..Caps::default()
        };
        Qos {
            name: "normal".into(),
            caps,
            min_cpus: self.least_cpus.map(|share| part(all_cpus(spec), share)),
            min_memory: self
                .least_memory
                .map(|share| Bytes::mib((spec.memory_per_node().times(spec.nodes) * share).0 >> 20)),
            min_gpus: (self.needs_a_gpu && spec.gpus_per_node > 0).then_some(1),
            ..Qos::default()
        }
    }

    fn inventory(&self, spec: &Spec) -> Inventory {
        let mut qos = self.qos(spec);
        let caps =
            if self.caps_are_the_associations { std::mem::take(&mut qos.caps) } else { Caps::default() };
        let association =
            Association { account: "lab".into(), user: Some("u".into()), caps, ..Association::default() };
        let (has_qos, has_associations) = self.readable;
        Inventory {
            qos: has_qos.then(|| vec![qos]),
            associations: has_associations.then(|| vec![association]),
            ..inventory()
        }
    }
}

impl Script {
    fn work(&self, usage: &Usage) -> Spec {
        let spec = &self.spec;
        Spec {
            state: usage.state,
            peak: spec.memory_per_node() * usage.memory,
            work: vec![(spec.time_limit * usage.time, f64::from(spec.cpus_per_node()) * usage.cores)],
            gpu_loads: vec![0.9; part(spec.gpus_per_node, usage.gpus) as usize],
            ..spec.clone()
        }
    }

    fn run(&self, id: JobId, usage: &Usage) -> Run {
        let work = self.work(usage);
        let lines = [
            self.step_cpus.map(|cpus| format!("srun -c {cpus} a\n")),
            self.step_memory.map(|memory| format!("srun --mem={}M b\n", memory.whole_mib())),
            self.ranks.map(|ranks| format!("torchrun --nproc_per_node={ranks} c.py\n")),
        ];
        let body: String = lines.into_iter().flatten().collect();
        let mut run = Run { id, script: Some(script::facts(body.as_bytes(), &[])), ..work.run() };
        run.submission.user = Some("u".into());
        run.submission.account = Some("lab".into());
        run.submission.qos = Some("normal".into());
        run.submission.arguments = Some(usage.argument.to_string());
        let request = known(&mut run.request);
        request.time_min = self.time_min;
        request.signal_lead = self.signal_lead;
        request.min_cpus_per_node = self.has_mincpus.then(|| work.cpus_per_node());
        if usage.is_only_accounted {
            leave_only_accounting(&mut run, &work);
        }
        run
    }
}

fn leave_only_accounting(run: &mut Run, work: &Spec) {
    let step = StepRecord {
        step: StepId(0),
        state: Some(work.state),
        exit: None,
        started_at: Some(run.started_at),
        elapsed: Some(run.elapsed),
        nodes: Some(work.nodes),
        tasks: Some(work.nodes * work.tasks_per_node),
        cpu_time: run.cpu().value().map(|cpu| cpu.time),
        busiest_task_cpu: None,
        largest_task: Some(work.peak.split(work.tasks_per_node)),
        all_tasks: None,
        gpu_percent: None,
        gpu_memory: None,
    };
    run.accounting = Some(Measured::Value(Accounting::from_steps(vec![step])));
    for node in &mut run.nodes {
        node.report = NodeReport::Unsampled;
    }
}

/// The script as `sbatch` reads it with the options pasted in.
struct Submitted {
    spec: Spec,
    time_min: Option<Seconds>,
    mincpus: u32,
    is_pinned: bool,
}

fn paste(script: &Script, options: &[String]) -> Submitted {
    let mincpus = if script.has_mincpus { script.spec.cpus_per_node() } else { 0 };
    let mut next =
        Submitted { spec: script.spec.clone(), time_min: script.time_min, mincpus, is_pinned: false };
    for option in options {
        let (name, value) = option.split_once('=').unwrap();
        match name {
            "--gres" => next.spec.gpus_per_node = value.rsplit(':').next().unwrap().parse().unwrap(),
            "--cpus-per-task" => next.spec.cpus_per_task = value.parse().unwrap(),
            "--mincpus" => next.mincpus = value.parse().unwrap(),
            "--ntasks-per-node" => next.is_pinned = value.parse() == Ok(script.spec.tasks_per_node),
            "--time" => next.spec.time_limit = values::time_limit(value).unwrap(),
            "--time-min" => next.time_min = values::time_limit(value),
            "--mem" => next.spec.memory = MemoryRequest::PerNode(Bytes::parse(value).unwrap()),
            "--mem-per-cpu" => next.spec.memory = MemoryRequest::PerCpu(Bytes::parse(value).unwrap()),
            "--mem-per-gpu" => next.spec.memory = MemoryRequest::PerGpu(Bytes::parse(value).unwrap()),
            _ => panic!("{option}"),
        }
    }
    next
}

/// Returns why the cluster, or a line of the script, would refuse the job.
fn refusal(script: &Script, site: &Site, next: &Submitted) -> Option<&'static str> {
    let spec = &next.spec;
    let qos = site.qos(&script.spec);
    let partition = &inventory().partitions[0];
    let all_memory = spec.memory_per_node().times(spec.nodes);
    let cuts_memory_per_node = matches!(spec.memory, MemoryRequest::PerNode(_))
        && spec.memory_per_node() < script.spec.memory_per_node();
    let faults = [
        (
            std::mem::discriminant(&spec.memory) != std::mem::discriminant(&script.spec.memory),
            "two memory options",
        ),
        (next.time_min > Some(spec.time_limit), "--time-min"),
        (next.mincpus > spec.cpus_per_node(), "--mincpus undoes the cut"),
        (spec.nodes > 1 && cuts_memory_per_node && !next.is_pinned, "the layout is loose"),
        (script.step_cpus > Some(spec.cpus_per_task), "srun -c"),
        (script.step_memory > Some(spec.memory_per_node()), "srun --mem"),
        (script.ranks > Some(spec.gpus_per_node), "--nproc_per_node"),
        (
            Some(spec.time_limit) > partition.max_time
                || qos.caps.time.is_some_and(|most| spec.time_limit > most),
            "too long",
        ),
        (
            spec.memory_per_node() > partition.shapes[0].memory
                || qos.caps.memory.is_some_and(|most| all_memory > most),
            "too much memory",
        ),
        (
            qos.caps.cpu_time.is_some_and(|most| spec.time_limit * f64::from(all_cpus(spec)) > most),
            "too much CPU time",
        ),
        (qos.min_cpus.max(Some(1)) > Some(all_cpus(spec)), "too few CPUs"),
        (qos.min_memory > Some(all_memory), "too little memory"),
        (qos.min_gpus > Some(spec.gpus_per_node) || spec.memory_per_node() == Bytes::ZERO, "no GPU"),
    ];
    faults.into_iter().find_map(|(is_so, fault)| is_so.then_some(fault))
}

/// Returns what a run that used this much would lack.
fn shortage(script: &Script, usage: &Usage, next: &Spec) -> Option<&'static str> {
    let before = script.work(usage);
    let again = Spec { work: before.work.clone(), ..next.clone() };
    // Accounting does not see GPUs. A run known from it alone keeps them only if it did its work.
    let gpus_count = !usage.is_only_accounted
        || (usage.state == JobState::Completed && before.elapsed() >= Policy::default().min_runtime);
    // Nor has it a CPU time until the run ends.
    let cores_count = !usage.is_only_accounted || usage.state != JobState::Running;
    let signalled_at = next.time_limit - script.signal_lead.unwrap_or_default();
    let faults = [
        (next.memory_per_node() < before.peak, "memory"),
        (gpus_count && (next.gpus_per_node as usize) < before.gpu_loads.len(), "GPUs"),
        (cores_count && again.elapsed() > before.elapsed() * 1.1, "cores"),
        (
            next.time_limit < before.time_limit
                && signalled_at < if cores_count { again.elapsed() } else { before.elapsed() },
            "time",
        ),
    ];
    faults.into_iter().find_map(|(is_so, fault)| is_so.then_some(fault))
}

/// Returns each request that the runs are given, with the runs that it is for.
fn requests(
    script: &Script,
    usages: &[Usage],
    site: &Site,
    is_array: bool,
) -> Vec<(Vec<String>, Vec<usize>)> {
    let run = |(index, usage): (u32, &Usage)| {
        script.run(JobId { raw: 100 + index, array: is_array.then_some((100, index)), het: None }, usage)
    };
    let runs: Vec<_> = (0..).zip(usages).map(run).collect();
    let inventory = site.inventory(&script.spec);
    let group = super::advise_group(&runs, Unstarted::None, &inventory);
    let mut requests = vec![(group.advice.options(), (0..usages.len()).collect())];
    for part in group.split.iter().flatten() {
        requests
            .push((typed(&part.next_request), part.indices.iter().map(|&index| index as usize).collect()));
    }
    if let Some(last) = runs.iter().rposition(|run| run.state.has_ended()) {
        let others: Vec<_> = runs[..last].iter().cloned().map(Member::of).collect();
        for others in [&[][..], &others] {
            let summary = advise_with(others, &runs[last], &inventory, &Policy::default());
            requests.push((summary.options(), vec![last]));
        }
    }
    requests
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, ..crate::testing::seeded() })]

    #[test]
    fn no_request_is_refused_or_below_any_runs_use(script in any_script(), usages in prop::collection::vec(any_usage(), 1..6), site in any_site(), is_array in any::<bool>()) {
        for (options, covered) in requests(&script, &usages, &site, is_array) {
            let next = paste(&script, &options);
            prop_assert_eq!(refusal(&script, &site, &next), None, "{:?}", options);
            for index in covered {
                prop_assert_eq!(shortage(&script, &usages[index], &next.spec), None, "run {}: {:?}", index, options);
            }
        }
    }

    #[test]
    fn plain_waste_is_always_cut(script in any_script(), runs in 1..4_usize, is_only_accounted in any::<bool>()) {
        let script = Script { signal_lead: None, step_memory: None, ..script };
        let usage = Usage { state: JobState::Completed, memory: 0.01, cores: 0.9, time: 0.1, gpus: 1.0, argument: 0, is_only_accounted };
        let site = Site { longest: None, most_memory: None, most_cpu_time: None, least_cpus: None, least_memory: None, needs_a_gpu: false, caps_are_the_associations: false, readable: (true, true) };
        // Memory is asked for in steps of 100M, which many cores can add up to more than the job had.
        prop_assume!(script.spec.memory_per_node() > Bytes::mib(200).times(script.spec.cpus_per_node().max(script.spec.gpus_per_node)));
        for (options, _) in requests(&script, &vec![usage; runs], &site, false) {
            let next = paste(&script, &options).spec;
            prop_assert!(next.memory_per_node() < script.spec.memory_per_node() && next.time_limit < script.spec.time_limit, "{options:?}");
        }
    }
}
