use std::os::unix::fs::{PermissionsExt, symlink};
use std::time::Duration;

use super::*;
use crate::advice::{Assessment, Policy};
use crate::model::Bytes;
use crate::model::fixtures::{Spec, inventory};

const WEEK: f64 = 7.0 * 86_400.0;
/// A Wednesday.
const NOW: f64 = 1_796_800_000.0;

fn store_in(folder: &Path, max_size: Bytes) -> SiteStore {
    let max_age = Duration::from_secs_f64(WEEK * 3.0);
    let settings =
        SiteStoreSettings { directory: Some(folder.join("site")), user: "root".into(), max_age, max_size };
    SiteStore::of(&settings, Some("Lab".into())).unwrap()
}

fn copy_of(id: u32, weeks_ago: f64) -> StaffCopy {
    let mut job = Spec::new().run();
    job.id = JobId::plain(id);
    job.started_at = UnixTime(NOW - weeks_ago * WEEK);
    let parts = [Assessment::of(job, &inventory(), &Policy::default())];
    StaffCopy::of(&parts, Some(&parts), "ana", &inventory(), &Policy::default())
}

/// Returns the jobs that have a row, and those that also have their record.
fn kept(store: &SiteStore) -> (Vec<u32>, Vec<u32>) {
    let mut rows = Vec::new();
    store.each_row(None, &mut |row| rows.push(row.id.raw)).unwrap();
    let records = store.runs_of(&rows, &[]).unwrap().iter().map(|part| part.run.id.raw).collect();
    (rows, records)
}

#[test]
fn pruning_takes_what_is_too_old_and_then_the_oldest_records_before_their_rows() {
    let folder = tempfile::tempdir().unwrap();
    let store = store_in(folder.path(), Bytes::gib(1));
    for weeks_ago in 0..6 {
        store.add(&copy_of(weeks_ago + 1, weeks_ago.into()), "n1").unwrap();
    }
    let foreign = store.folder_of(week_of(UnixTime(NOW - 5.0 * WEEK))).join("notes.txt");
    fs::write(&foreign, "the site's own").unwrap();
    store.prune(UnixTime(NOW)).unwrap();
    assert_eq!(kept(&store), (vec![4, 3, 2, 1], vec![4, 3, 2, 1]));
    assert!(foreign.exists() && store.weeks().unwrap().len() == 5);

    let copy = copy_of(1, 0.0);
    let room = 2 * (copy.record.len() + 1) + 3 * (copy.rows[0].len() + 1);
    store_in(folder.path(), Bytes(room as u64)).prune(UnixTime(NOW)).unwrap();
    assert_eq!(kept(&store), (vec![3, 2, 1], vec![2, 1]));
    store_in(folder.path(), Bytes(1)).prune(UnixTime(NOW)).unwrap();
    assert_eq!(kept(&store), (vec![1], vec![]));
}

#[test]
fn a_torn_line_costs_only_itself_and_clusters_stay_apart() {
    let folder = tempfile::tempdir().unwrap();
    let store = store_in(folder.path(), Bytes::gib(1));
    store.add(&copy_of(1, 0.0), "n1").unwrap();
    let rows = store.files(week_of(UnixTime(NOW)), ROWS).unwrap().remove(0);
    File::options().write(true).open(rows).unwrap().set_len(100).unwrap();
    store.add(&copy_of(2, 0.0), "n1").unwrap();
    SiteStore { cluster: Some("lab2".into()), ..store.clone() }.add(&copy_of(3, 0.0), "n1").unwrap();
    assert_eq!(kept(&store), (vec![2], vec![2]));
}

#[test]
fn nothing_is_written_where_a_trap_could_lie() {
    let folder = tempfile::tempdir().unwrap();
    let store = store_in(folder.path(), Bytes::gib(1));
    store.add(&copy_of(1, 0.0), "n1").unwrap();
    let week = store.folder_of(week_of(UnixTime(NOW)));
    let victim = folder.path().join("victim");
    fs::write(&victim, "").unwrap();
    symlink(&victim, week.join("lab.n2.rows.jsonl")).unwrap();
    fs::hard_link(&victim, week.join("lab.n3.rows.jsonl")).unwrap();
    symlink(folder.path(), store.folder_of(week_of(UnixTime(NOW - WEEK)))).unwrap();
    for (weeks_ago, node) in [(0.0, "n2"), (0.0, "n3"), (1.0, "n1")] {
        assert!(store.add(&copy_of(2, weeks_ago), node).is_err(), "{node}");
    }
    assert_eq!(victim.metadata().unwrap().len(), 0);
    fs::set_permissions(store.directory(), fs::Permissions::from_mode(0o1777)).unwrap();
    assert_eq!(store.add(&copy_of(2, 0.0), "n1").unwrap_err().to_string(), "every user can write in it");
}
