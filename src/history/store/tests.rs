use std::thread;

use proptest::prelude::*;

use super::*;
use crate::advice::{Assessment, Policy};
use crate::history::recall;
use crate::model::fixtures::{Spec, inventory};
use crate::model::{Bytes, JobId, JobState, MemoryRequest, RecordPart, Run};
use crate::settings::Settings;
use crate::sys::clock;

fn store_in(directory: &Path) -> Store {
    Store { directory: directory.into(), settings: Settings::default().store }
}

fn record(job: u32) -> Record {
    let started_at = UnixTime(clock::now().0.floor() - 86_400.0 + f64::from(job) * 10.0);
    let run = Run { id: JobId::plain(job), started_at, ..Spec::with_gpus(2, &[0.5]).run() };
    Record::new(vec![RecordPart { run, receipt: None }])
}

fn read(store: &Store) -> (Vec<u32>, Vec<String>) {
    let (index, rows) = store.with_index(u64::MAX, |index| index.rows(|_| true)).unwrap();
    (rows.iter().map(|row| index.load(row).unwrap().id.raw).collect(), index.warnings())
}

#[test]
fn torn_and_foreign_lines_lose_nothing_else() {
    let directory = tempfile::tempdir().unwrap();
    let store = store_in(directory.path());
    store.add(&record(1), "n1").unwrap();
    let mut file = File::options().append(true).open(&store.files().unwrap()[0].path).unwrap();
    let later = r#"{"format":2,"key":{"job":9,"submitted":9,"ended_at":0},"parts":"new"}"#;
    write!(file, "hello\n\n{later}\n{}", &String::from_utf8(record_v1::write(&record(2))).unwrap()[..500])
        .unwrap();
    store.add(&record(3), "n1").unwrap();

    let (jobs, warnings) = read(&store);
    assert_eq!(jobs, [1, 3]);
    let expected = [":2: skipped, with 1 other line like it: it is torn", ":4: skipped: it is in format 2"];
    assert!(
        warnings.len() == 2 && warnings.iter().zip(expected).all(|(warning, part)| warning.contains(part)),
        "{warnings:?}"
    );
}

#[test]
fn noise_of_any_length_gets_one_warning() {
    let directory = tempfile::tempdir().unwrap();
    let store = store_in(directory.path());
    store.add(&record(1), "n1").unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    let noise: Vec<u8> = (0..100_000).map(|_| random.u8(..)).chain(vec![0; 3 << 20]).collect();
    File::options().append(true).open(&store.files().unwrap()[0].path).unwrap().write_all(&noise).unwrap();
    store.add(&record(2), "n1").unwrap();

    let (jobs, warnings) = read(&store);
    assert_eq!((jobs, warnings.len()), (vec![1, 2], 1));
}

fn add_and_prune(store: &Store, job: u32, node: &str) {
    if store.add(&record(job), node).unwrap().is_pruning_due {
        store.prune().unwrap();
    }
}

fn size(store: &Store) -> u64 {
    store.files().unwrap().iter().map(|file| file.size).sum()
}

#[test]
fn it_prunes_by_age_and_only_its_own_files() {
    let directory = tempfile::tempdir().unwrap();
    let store = store_in(directory.path());
    for name in ["2020-01.n1.jsonl", "notes.jsonl"] {
        File::create(directory.path().join(name)).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    }
    add_and_prune(&store, 1, "n1");
    assert_eq!((read(&store).0, store.files().unwrap().len()), (vec![1], 2));
    assert!(directory.path().join("notes.jsonl").exists());
}

#[test]
fn the_cap_holds_and_the_oldest_records_go_whatever_the_number_of_nodes() {
    fastrand::seed(0x5eed);
    for nodes in [1, 7, 500] {
        let directory = tempfile::tempdir().unwrap();
        let mut store = store_in(directory.path());
        let cap = record_v1::write(&record(1)).len() as u64 * 600;
        store.settings.max_size = Bytes(cap);
        for job in 1..=1200 {
            add_and_prune(&store, job, &format!("n{}", job % nodes));
            assert!(job % 20 > 0 || size(&store) <= cap);
        }
        assert!((cap * 4 / 5..=cap).contains(&size(&store)), "{} of {cap}", size(&store));
        let (mut jobs, warnings) = read(&store);
        jobs.sort_unstable();
        assert_eq!((jobs.clone(), warnings), ((jobs[0]..=1200).collect(), vec![]), "{nodes} nodes");
    }
}

#[test]
fn many_nodes_that_each_add_a_little_still_look_at_the_store() {
    fastrand::seed(0x5eed);
    let store = store_in(Path::new("unused"));
    let mut unseen = 0;
    for _ in 0..1_000_000 {
        unseen = if store.is_pruning_due(1, 4000) { 0 } else { unseen + 4000 };
        // Pruning begins this far below the cap.
        assert!(unseen < store.settings.max_size.0 / 16);
    }
}

#[test]
fn pruning_loses_no_record_that_is_added_meanwhile() {
    let directory = tempfile::tempdir().unwrap();
    let mut store = store_in(directory.path());
    store.settings.max_size = Bytes(record_v1::write(&record(1)).len() as u64 * 400);
    for job in 1..=600 {
        store.add(&record(job), &format!("n{}", job % 40)).unwrap();
    }
    thread::scope(|scope| {
        for node in 0..4 {
            let store = &store;
            scope.spawn(move || {
                (0..50).for_each(|turn| add_and_prune(store, 1000 + turn * 4 + node, &format!("n{node}")))
            });
        }
    });
    let jobs = read(&store).0;
    assert!((1000..1200).all(|job| jobs.contains(&job)) && !jobs.contains(&1), "{jobs:?}");
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn a_damaged_record_is_refused_or_can_be_shown(damage in crate::testing::damage()) {
        if let Ok(Some(record)) = record_v1::read(&damage.to(record_v1::write(&record(1))), |_| true) {
let parts: Vec<_> = record.parts.into_iter().map(|part| Assessment::of(part.run, &inventory(), &Policy::default())).collect();
            prop_assert!(crate::render::report(&parts).bytes().all(|byte| byte == b'\n' || (b' '..=b'~').contains(&byte)));
        }
    }
}

fn snapshots(store: &Store) -> Vec<PathBuf> {
    fs::read_dir(store.directory.join(".index")).unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn the_index_follows_whatever_is_done_to_the_records_or_to_itself() {
    let directory = tempfile::tempdir().unwrap();
    let store = store_in(directory.path());
    let is_all_indexed = || store.with_index(0, |_| Ok(())).is_ok();
    for job in 1..=90 {
        store.add(&record(job), ["n1", "n2", "n3"][job as usize % 3]).unwrap();
    }
    assert!(!is_all_indexed());
    store.renew_index().unwrap();
    assert!(is_all_indexed());
    let mut expected: Vec<u32> = (1..=90).collect();
    assert_eq!(read(&store), (expected.clone(), vec![]));

    let file_of = |node| store.current_file(record(1).key.cluster.as_deref(), node);
    prune::set_aside(&file_of("n1")).unwrap();
    assert!(is_all_indexed());
    store.add(&record(91), "n1").unwrap();
    store.add(&record(92), "n2").unwrap();
    expected.extend([91, 92]);
    assert_eq!(read(&store), (expected.clone(), vec![]));

    let text = fs::read_to_string(file_of("n3")).unwrap();
    fs::write(file_of("n3"), text.split_once('\n').unwrap().1).unwrap();
    fs::remove_file(file_of("n2")).unwrap();
    expected.retain(|job| (*job != 2 && job % 3 != 1 && *job != 92) || *job == 91);
    assert_eq!(read(&store), (expected.clone(), vec![]));

    store.renew_index().unwrap();
    let [snapshot] = snapshots(&store).try_into().unwrap();
    let sound = fs::read(&snapshot).unwrap();
    for at in (0..sound.len()).step_by(211) {
        let mut flipped = sound.clone();
        flipped[at] ^= 0x55;
        for damaged in [&flipped, &sound[..at]] {
            fs::write(&snapshot, damaged).unwrap();
            let (_, rows) = store.with_index(u64::MAX, |index| index.rows(|_| true)).unwrap();
            assert_eq!(rows.iter().map(|row| row.id().raw).collect::<Vec<_>>(), expected);
        }
    }
}

#[test]
fn many_writers_that_all_renew_the_index_lose_no_record() {
    let directory = tempfile::tempdir().unwrap();
    let store = store_in(directory.path());
    thread::scope(|scope| {
        for node in 0..6 {
            let store = &store;
            scope.spawn(move || {
                for job in 1..=40 {
                    store.add(&record(node * 40 + job), &format!("n{node}")).unwrap();
                    store.renew_index().unwrap();
                }
            });
        }
    });
    assert_eq!(read(&store), ((1..=240).collect(), vec![]));
    assert_eq!(snapshots(&store).len(), 1);
}

#[test]
fn a_digest_of_thousands_of_runs_keeps_their_number_and_the_largest() {
    let directory = tempfile::tempdir().unwrap();
    let store = store_in(directory.path());
    let run = |job: u32| Run {
        id: JobId::plain(job),
        started_at: UnixTime(clock::now().0 - 86_400.0 + f64::from(job)),
        ..Spec { peak: Bytes::mib(if job == 77 { 3000 } else { 100 }), ..Spec::new() }.run()
    };
    for job in 1..=2500 {
        store.add(&Record::new(vec![RecordPart { run: run(job), receipt: None }]), "n1").unwrap();
    }
    store.renew_index().unwrap();
    let (_, others) =
        store.with_index(0, |index| recall::others_like(&run(2501), index, &Policy::default())).unwrap();
    assert!(others.len() < 30 && others.iter().any(|other| other.run.id.raw == 77));
    assert_eq!(others.iter().map(|other| other.stand_in.runs).sum::<u32>(), 2500);
}

#[test]
fn old_runs_are_forgotten_unless_they_show_harm() {
    let directory = tempfile::tempdir().unwrap();
    let store = store_in(directory.path());
    let run = |job: u32, days_ago: f64, gib: u64, state| Run {
        id: JobId::plain(job),
        started_at: UnixTime(clock::now().0 - days_ago * 86_400.0),
        ..Spec { memory: MemoryRequest::PerNode(Bytes::gib(gib)), state, ..Spec::new() }.run()
    };
    let worked = |job, days_ago| run(job, days_ago, 64, JobState::Completed);
    for run in [
        worked(1, 90.0),
        worked(2, 80.0),
        run(3, 70.0, 8, JobState::Failed),
        worked(4, 60.0),
        worked(5, 20.0),
    ] {
        store.add(&Record::new(vec![RecordPart { run, receipt: None }]), "n1").unwrap();
    }
    let recall = |index: &Index| recall::others_like(&worked(6, 1.0), index, &Policy::default());
    let (_, others) = store.with_index(u64::MAX, recall).unwrap();
    assert_eq!(others.iter().map(|other| other.run.id.raw).collect::<Vec<_>>(), [2, 3, 5]);
}
