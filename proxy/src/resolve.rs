//! Resolves allowed names. Nothing else in the proxy speaks to a DNS server.
//!
//! A question could carry data out in its name. So the resolver takes no bare name, only a permit
//! or a part of the policy that a person wrote.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use hickory_resolver::config::{NameServerConfig, ResolverConfig, ResolverOpts};
use hickory_resolver::net::runtime::TokioRuntimeProvider;
use hickory_resolver::proto::ProtoError;
use hickory_resolver::proto::op::ResponseCode;
use hickory_resolver::proto::rr::{Name, RData, RecordType};
use hickory_resolver::{TokioResolver, system_conf};
use ringwall_policy::{Destination, HostName, Permit, RecordsPermit, Route, UpstreamProxy};

use crate::lock::lock;

/// A server has this long to answer. With one more try, a dead server fails a connection in six
/// seconds.
const QUERY_TIME: Duration = Duration::from_secs(3);

/// An answer is kept for its TTL, but no longer than this.
const MAX_TTL: Duration = Duration::from_secs(30);

/// This many answers are cached, since wildcards let an agent ask for any number of names. A full
/// cache is emptied.
const MAX_CACHED: usize = 4096;

/// This many look-ups may be in flight to one server. A parallel install asks for tens of names at
/// once.
const MAX_IN_FLIGHT: usize = 1024;

type ResolverOrError = Result<TokioResolver, String>;

pub(crate) struct Resolver {
    /// These are the policy's `resolvers`. If there are none, the system's are used.
    servers: Vec<SocketAddr>,
    general: OnceLock<ResolverOrError>,
    engine: OnceLock<Option<ResolverOrError>>,
    /// This cache replaces hickory's, so that a hit is one search of a table for both families.
    cache: Mutex<HashMap<HostName, Resolved>>,
}

#[derive(Clone)]
struct Resolved {
    addresses: Arc<[IpAddr]>,
    until: Instant,
}

impl Resolver {
    pub(crate) fn new(servers: &[SocketAddr]) -> Self {
        Self {
            servers: servers.to_vec(),
            general: OnceLock::new(),
            engine: OnceLock::new(),
            cache: Mutex::default(),
        }
    }

    /// Returns the addresses of the host that `permit` allows, or of the container behind a
    /// service.
    pub(crate) async fn resolve(&self, permit: &Permit) -> Result<Arc<[IpAddr]>, String> {
        if let Route::Service(service) = permit.route()
            && let Destination::Sibling(name, _) = &service.to
        {
            return Box::pin(self.resolve_sibling(name)).await;
        }
        self.resolve_name(&permit.target().host).await
    }

    /// Returns the records of one type that the name in `permit` has.
    #[expect(clippy::disallowed_methods, reason = "the permit allows this question")]
    pub(crate) async fn fetch_records(
        &self,
        permit: &RecordsPermit,
        record_type: RecordType,
    ) -> Result<Vec<RData>, ResponseCode> {
        let resolver = self.general().as_ref().map_err(|_| ResponseCode::ServFail)?;
        let name = qualified(permit.name()).map_err(|_| ResponseCode::NXDomain)?;
        match resolver.lookup(name, record_type).await {
            Ok(found) => Ok(found.answers().iter().map(|record| record.data.clone()).collect()),
            Err(error) if error.is_nx_domain() => Err(ResponseCode::NXDomain),
            Err(error) if error.is_no_records_found() => Ok(Vec::new()),
            Err(_) => Err(ResponseCode::ServFail),
        }
    }

    /// Returns the addresses of the policy's upstream proxy.
    pub(crate) async fn resolve_upstream(
        &self,
        upstream: &UpstreamProxy,
    ) -> Result<Arc<[IpAddr]>, String> {
        if let Ok(ip) = upstream.host.parse::<IpAddr>() {
            return Ok([ip].into());
        }
        let name = upstream.host.parse::<HostName>().map_err(|error| error.to_string())?;
        self.resolve_name(&name).await
    }

    /// Returns the addresses of `host`, with the families interleaved and IPv6 first.
    async fn resolve_name(&self, host: &HostName) -> Result<Arc<[IpAddr]>, String> {
        if let Some(answer) =
            lock(&self.cache).get(host).filter(|answer| answer.until > Instant::now())
        {
            return Ok(answer.addresses.clone());
        }
        let answer = Box::pin(look_up(self.general(), host)).await?;
        let mut cache = lock(&self.cache);
        if cache.len() >= MAX_CACHED {
            cache.clear();
        }
        cache.insert(host.clone(), answer.clone());
        Ok(answer.addresses)
    }

    /// Returns the addresses of a container. Only the engine's own DNS, which is on loopback, knows
    /// their names. Its answers are never cached, since a container may come back at another
    /// address.
    async fn resolve_sibling(&self, name: &HostName) -> Result<Arc<[IpAddr]>, String> {
        let engine = self.engine.get_or_init(|| {
            let servers = system_servers().ok()?;
            servers
                .iter()
                .any(|server| server.ip == IpAddr::from([127, 0, 0, 11]))
                .then(|| build(servers))
        });
        Ok(look_up(engine.as_ref().unwrap_or_else(|| self.general()), name).await?.addresses)
    }

    /// Removes `host` from the cache.
    pub(crate) fn forget(&self, host: &HostName) {
        lock(&self.cache).remove(host);
    }

    fn general(&self) -> &ResolverOrError {
        self.general.get_or_init(|| match &self.servers[..] {
            [] => build(system_servers()?),
            servers => build(servers.iter().copied().map(server).collect()),
        })
    }
}

fn server(address: SocketAddr) -> NameServerConfig {
    let mut server = NameServerConfig::udp_and_tcp(address.ip());
    server.connections.iter_mut().for_each(|connection| connection.port = address.port());
    server
}

fn system_servers() -> Result<Vec<NameServerConfig>, String> {
    let (config, _) = system_conf::read_system_conf()
        .map_err(|error| format!("resolv.conf cannot be used ({error}); set `resolvers`"))?;
    Ok(config.name_servers)
}

#[expect(clippy::disallowed_methods, reason = "only this file uses the resolver")]
fn build(servers: Vec<NameServerConfig>) -> ResolverOrError {
    let mut options = ResolverOpts::default();
    options.timeout = QUERY_TIME;
    options.attempts = 1;
    options.cache_size = 0;
    options.positive_max_ttl = Some(MAX_TTL);
    options.max_active_requests = MAX_IN_FLIGHT;
    let builder = TokioResolver::builder_with_config(
        ResolverConfig::from_name_servers(servers),
        TokioRuntimeProvider::default(),
    );
    builder.with_options(options).build().map_err(|error| error.to_string())
}

/// A name that is built from labels is fully qualified, so no search domain is ever added to it.
fn qualified(host: &HostName) -> Result<Name, ProtoError> {
    Name::from_labels(host.as_str().split('.').map(str::as_bytes))
}

#[expect(
    clippy::disallowed_methods,
    reason = "each caller holds a permit, or a name from the policy"
)]
async fn look_up(resolver: &ResolverOrError, host: &HostName) -> Result<Resolved, String> {
    let failed = |cause: &dyn std::fmt::Display| format!("cannot look up {host}: {cause}");
    let name = qualified(host).map_err(|error| failed(&error))?;
    let found = resolver.as_ref().map_err(|error| failed(error))?.lookup_ip(name).await.map_err(
        |error| match error {
            _ if error.is_nx_domain() => failed(&"there is no such name"),
            _ if error.is_no_records_found() => failed(&"it has no address"),
            _ => failed(&error),
        },
    )?;
    let (v6, v4): (Vec<_>, Vec<_>) = found.iter().partition(IpAddr::is_ipv6);
    let addresses: Arc<[_]> = (0..v6.len().max(v4.len()))
        .flat_map(|index| [v6.get(index), v4.get(index)])
        .flatten()
        .copied()
        .collect();
    if addresses.is_empty() {
        return Err(failed(&"it has no address"));
    }
    Ok(Resolved { addresses, until: found.valid_until().min(Instant::now() + MAX_TTL) })
}
