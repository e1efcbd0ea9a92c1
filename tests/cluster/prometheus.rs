//! `prometheus_dir`, through Debian's node exporter and Prometheus, which only the 22.05 tree has.

use serde_json::Value;

use crate::harness::{Cluster, assert_near, eventually};

const SHARE: &str = "/usr/local/share/rightsize";
const CONFIGURATION: &str = "
global: {scrape_interval: 1s, evaluation_interval: 1s}
rule_files: [/usr/local/share/rightsize/prometheus/alerts.yml]
scrape_configs: [{job_name: nodes, static_configs: [{targets: ['127.0.0.1:9101', '127.0.0.1:9102']}]}]";

fn start(cluster: &Cluster) {
    for (node, port) in [("n1", 9101), ("n2", 9102)] {
        cluster.node(node, &format!(
            "mkdir /run/textfile; setpriv --reuid prometheus prometheus-node-exporter --web.listen-address=127.0.0.1:{port} \
             --collector.disable-defaults --collector.textfile --collector.textfile.directory=/run/textfile >/dev/null 2>&1 &"
        ));
    }
    cluster.put("/tmp/prometheus.yml", CONFIGURATION);
    cluster.root("prometheus --config.file=/tmp/prometheus.yml --storage.tsdb.path=/tmp/series --web.listen-address=127.0.0.1:9090 >/dev/null 2>&1 &");
    cluster.wait_until("curl -f 127.0.0.1:9090/-/ready");
}

fn values(cluster: &Cluster, query: &str) -> Vec<f64> {
    let answer: Value = serde_json::from_str(
        &cluster.root(&format!("curl -s 127.0.0.1:9090/api/v1/query --data-urlencode 'query={query}'")),
    )
    .unwrap();
    let series = answer["data"]["result"].as_array().unwrap_or_else(|| panic!("{query}: {answer}"));
    series.iter().map(|series| series["value"][1].as_str().unwrap().parse().unwrap()).collect()
}

fn queries(dashboard: &Value) -> Vec<String> {
    let panels =
        dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap());
    let variables = dashboard["templating"]["list"].as_array().unwrap().iter().filter_map(|variable| {
        let (metric, label) =
            variable["query"].as_str()?.strip_prefix("label_values(")?.strip_suffix(')')?.split_once(", ")?;
        Some(format!("{metric}{{{label}!=\"\"}}"))
    });
    panels.map(|target| target["expr"].as_str().unwrap().to_owned()).chain(variables).collect()
}

#[test]
fn oldest_every_dashboard_query_has_data_while_a_job_runs() {
    let cluster = Cluster::with_site("");
    cluster.settings("prometheus_dir = '/run/textfile'\ncheckpoint = '1s'");
    start(&cluster);
    cluster.node(
        "n1",
        "echo 'left_over 1' >/run/textfile/rightsize-job-999.prom; echo 'theirs 1' >/run/textfile/site.prom",
    );
    let job = cluster.sbatch(
        "-N2 --gres=gpu:2 --mem=200M",
        "srun bash -c 'workload hold=183 sleep=900 & gpu-load -m 2048 70 900'",
    );
    eventually("both nodes' figures", || {
        (values(&cluster, "rightsize_gpu_idle_seconds > 20").len() == 2).then_some(())
    });

    for name in ["job", "node", "cluster"] {
        let queries = queries(
            &serde_json::from_str(&cluster.root(&format!("cat {SHARE}/grafana/{name}.json"))).unwrap(),
        );
        assert!(queries.len() > 10);
        for query in queries {
            let query = query
                .replace("$job", &job.id.to_string())
                .replace("$node", "n2")
                .replace("$__rate_interval", "10s");
            let found = values(&cluster, &query);
            assert!(!found.is_empty() && found.iter().all(|value| value.is_finite()), "{query}: {found:?}");
        }
    }
    assert_near(
        "busy GPUs",
        values(&cluster, "sum(rate(rightsize_gpu_busy_seconds_total[12s]))")[0],
        1.4,
        0.3,
    );
    assert_eq!(values(&cluster, "sum(rightsize_gpu_allocated{user=\"alice\"})"), [4.0]);
    assert_eq!(values(&cluster, "count(ALERTS{alertname=\"RightsizeNearMemoryLimit\"})"), [2.0]);
    assert_eq!(values(&cluster, "max_over_time(node_textfile_scrape_error[5m])"), [0.0, 0.0]);
    cluster.node("n2", "promtool check metrics </run/textfile/rightsize-job-1.prom");

    cluster.alice("scancel --me");
    job.wait();
    eventually("the summary's count", || {
        (values(&cluster, "sum(rightsize_summaries_total)") == [1.0]).then_some(())
    });
    assert_eq!(values(&cluster, "sum(rightsize_failures_total)"), [0.0]);
    cluster.node("n1", "promtool check metrics </run/textfile/rightsize-node.prom");
    cluster.assert_clean();
    assert_eq!(
        [cluster.node("n1", "ls -A /run/textfile"), cluster.node("n2", "ls -A /run/textfile")],
        ["rightsize-node.prom\nsite.prom\n", "rightsize-node.prom\n"]
    );
    eventually("the series' end", || values(&cluster, "rightsize_gpu_allocated").is_empty().then_some(()));
}

#[test]
fn oldest_the_alerts_fire_when_they_should() {
    let cluster = Cluster::shared();
    cluster.put("/home/alice/cases.yml", include_str!("../fixtures/alert-cases.yml"));
    let checked = cluster
        .alice(&format!("promtool check rules {SHARE}/prometheus/alerts.yml; promtool test rules cases.yml"));
    assert_eq!(checked.matches("SUCCESS").count(), 2);
}

#[test]
fn a_missing_folder_is_logged_and_harms_nothing() {
    let cluster = Cluster::shared();
    cluster.settings("prometheus_dir = '/run/nowhere'\ncheckpoint = '500ms'");
    cluster.sbatch("-w n1", "sleep 2").summary().says("COMPLETED").lacks("not measured");
    assert!(cluster.complaints("n1").contains("prometheus_dir: /run/nowhere: No such file"));
}
