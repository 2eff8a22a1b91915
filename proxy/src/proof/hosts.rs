//! Tries each allowed host that a rule names exactly, by the same path as the agent's connections.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use ringwall_policy::{Policy, Protocol, Target};
use ringwall_protocol::page::Reach;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::admission::{Admission, Decided, Stopped};
use crate::dial::{Dialler, Link};
use crate::policy::PolicyInForce;

/// All the hosts together have this long. It allows for two tries at a dead resolver, and a margin.
const TOTAL_TIME: Duration = Duration::from_secs(15);

/// One try has this long. A lost packet is sent again after a second.
const TRY_TIME: Duration = Duration::from_secs(7);
const RETRY_PAUSE: Duration = Duration::from_millis(200);

const HOSTS_AT_ONCE: usize = 64;

pub(crate) struct HostProbe {
    policy: &'static PolicyInForce,
    admission: &'static Admission,
    dialler: &'static Dialler,
}

impl HostProbe {
    pub(crate) fn new(
        policy: &'static PolicyInForce,
        admission: &'static Admission,
        dialler: &'static Dialler,
    ) -> Self {
        Self { policy, admission, dialler }
    }

    pub(super) async fn try_all(&self) -> Vec<Reach> {
        let allowed: Vec<_> = exact_targets(&self.policy.get().policy)
            .into_iter()
            .filter_map(|(target, optional)| {
                Some((self.admission.decide_for_proof(&target)?, optional))
            })
            .collect();
        let deadline = Instant::now() + TOTAL_TIME;
        let tries = stream::iter(allowed).map(|(decided, optional)| async move {
            let failure = match timeout_at(deadline, self.try_twice(&decided)).await {
                Ok(outcome) => outcome.err().map(|stopped| stopped.reason()),
                Err(_) => Some("there was no time left to try it".to_owned()),
            };
            Reach { target: decided.permit().target().to_string(), optional, failure }
        });
        let mut reaches: Vec<_> = tries.buffer_unordered(HOSTS_AT_ONCE).collect().await;
        reaches.sort_by(|one, other| one.target.cmp(&other.target));
        reaches
    }

    /// Tries a host a second time if it could not be reached, but not if it was refused.
    async fn try_twice(&self, decided: &Decided) -> Result<(), Stopped> {
        match self.try_in_time(decided).await {
            Err(Stopped::Failed(_)) => {
                sleep(RETRY_PAUSE).await;
                self.try_in_time(decided).await
            }
            outcome => outcome,
        }
    }

    async fn try_in_time(&self, decided: &Decided) -> Result<(), Stopped> {
        timeout(TRY_TIME, self.try_once(decided)).await.unwrap_or_else(|_| {
            let host = &decided.permit().target().host;
            Err(Stopped::Failed(format!("{host} did not answer in {} seconds", TRY_TIME.as_secs())))
        })
    }

    /// Connects to a host. A TLS host is sent a hello and must say something back, since a port
    /// forwarder accepts even when nothing is behind it. Any other host is sent nothing.
    async fn try_once(&self, decided: &Decided) -> Result<(), Stopped> {
        let target = decided.permit().target();
        let admitted = self.admission.admit(decided.clone()).await?;
        let (link, mut flow) = self.dialler.dial(admitted).await?;
        let (Link::Tcp(mut stream), Protocol::Tls) = (link, target.protocol) else { return Ok(()) };
        let greeted = async {
            let hello = self.policy.get().connector.hello(&target.host)?;
            stream.write_all(&hello).await?;
            flow.sent = hello.len() as u64;
            flow.received = stream.read_buf(&mut Vec::with_capacity(16 << 10)).await? as u64;
            if flow.received == 0 {
                Err(io::ErrorKind::UnexpectedEof.into())
            } else {
                io::Result::Ok(())
            }
        };
        greeted.await.map_err(|error| {
            Stopped::Failed(format!("{} did not answer a TLS hello: {error}", target.host))
        })
    }
}

/// Returns each target that a rule names exactly, and whether its failure is only a warning. That
/// is so if every rule that names it says `optional`, or if the policy says so for all hosts.
fn exact_targets(policy: &Policy) -> BTreeMap<Target, bool> {
    let mut targets = BTreeMap::new();
    for rule in &policy.network.allow {
        if let Some(target) = rule.entry.target() {
            *targets.entry(target).or_insert(true) &= rule.optional || policy.proof.hosts_warn;
        }
    }
    targets
}
