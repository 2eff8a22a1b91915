//! Holds the proxy's Prometheus metrics.
//!
//! Every label is a constant of this program, so an agent cannot multiply the labels.

use prometheus::core::Collector;
use prometheus::{Counter, IntCounter, IntCounterVec, IntGauge, Opts, Registry, TextEncoder};

pub(crate) struct Metrics {
    registry: Registry,
    pub(crate) decisions: IntCounterVec,
    pub(crate) sent: IntCounter,
    pub(crate) received: IntCounter,
    pub(crate) failed_dials: IntCounter,
    pub(crate) rejected_packets: IntCounter,
    pub(crate) reloads: IntCounterVec,
    pub(crate) model_calls: IntCounterVec,
    pub(crate) model_tokens: IntCounterVec,
    pub(crate) model_dollars: Counter,
    pub(crate) open: IntGauge,
    pub(crate) held: IntGauge,
    pub(crate) healthy: IntGauge,
}

impl Metrics {
    pub(crate) fn new() -> prometheus::Result<Self> {
        fn add<T: Collector + Clone + 'static>(
            registry: &Registry,
            metric: T,
        ) -> prometheus::Result<T> {
            registry.register(Box::new(metric.clone())).map(|()| metric)
        }
        let registry = Registry::new_custom(Some("ringwall".to_owned()), None)?;
        let counter = |name, help| add(&registry, IntCounter::new(name, help)?);
        let counters =
            |name, help, labels| add(&registry, IntCounterVec::new(Opts::new(name, help), labels)?);
        let gauge = |name, help| add(&registry, IntGauge::new(name, help)?);
        Ok(Self {
            decisions: counters(
                "decisions_total",
                "Look-ups, connections and requests judged.",
                &["kind", "verdict", "reason"][..],
            )?,
            sent: counter(
                "sent_bytes_total",
                "Bytes sent upstream, on connections that have closed.",
            )?,
            received: counter(
                "received_bytes_total",
                "Bytes received from upstream, on connections that have closed.",
            )?,
            failed_dials: counter(
                "failed_dials_total",
                "Allowed connections that could not be made.",
            )?,
            rejected_packets: counter("rejected_packets_total", "Packets that the wall rejected.")?,
            reloads: counters("policy_reloads_total", "Changes to the policy file.", &["result"])?,
            model_calls: counters(
                "model_calls_total",
                "Calls to models that have ended, by how they were charged.",
                &["charge"],
            )?,
            model_tokens: counters("model_tokens_total", "Tokens of those calls.", &["kind"])?,
            model_dollars: add(
                &registry,
                Counter::new(
                    "model_dollars_total",
                    "US dollars of those calls that have a price.",
                )?,
            )?,
            open: gauge("open_connections", "Connections from the cell.")?,
            held: gauge("held_connections", "Connections that wait for a person.")?,
            healthy: gauge(
                "healthy",
                "1 while the proxy serves its cell and can write its audit log.",
            )?,
            registry,
        })
    }

    /// Writes all the metrics in Prometheus's text format.
    pub(crate) fn encode(&self) -> prometheus::Result<String> {
        TextEncoder::new().encode_to_string(&self.registry.gather())
    }
}
