//! Finds out which protocol a connection from the cell speaks and where it wants to go, and then
//! sends it on or refuses it.

mod explicit;

use std::time::Duration;

use ringwall_policy::{Decision, Permit, Protocol, Question, Route, Target};
use tokio::net::TcpStream;

use self::explicit::ProxyRequest;
use crate::admission::{
    Admission, Admitted, Cause, DecisionKind, DecisionLog, Notes, Stopped, Subject,
};
use crate::client::{Client, Opening};
use crate::dial::Dialler;
use crate::http::{HttpServer, Inspection, Inspector};
use crate::policy::PolicyInForce;
use crate::quota::Slot;
use crate::relay::{self, Relay};
use crate::socket::{self, HANDSHAKE_TIME};
use crate::wire::destination::OriginalDestination;
use crate::wire::head::RequestScope;
use crate::wire::hello::HelloError;

/// On a port where no rule expects TLS or HTTP, a client that is silent for this long is taken to
/// be waiting for the server's greeting.
const GREETING_TIME: Duration = Duration::from_secs(1);

pub(crate) struct Router {
    http: &'static HttpServer,
    inspector: Inspector,
    admission: &'static Admission,
    dialler: &'static Dialler,
    decisions: &'static DecisionLog,
    policy: &'static PolicyInForce,
}

/// An allowed TLS connection either passes through untouched or is inspected.
enum AllowedTls {
    Pass(Admitted),
    Inspect(Inspection),
}

impl Router {
    pub(crate) fn new(
        http: &'static HttpServer,
        inspector: Inspector,
        admission: &'static Admission,
        dialler: &'static Dialler,
        decisions: &'static DecisionLog,
        policy: &'static PolicyInForce,
    ) -> Self {
        Self { http, inspector, admission, dialler, decisions, policy }
    }

    /// Serves one connection to its end.
    pub(crate) async fn serve(
        &self,
        stream: TcpStream,
        destination: OriginalDestination,
        _slot: Slot,
    ) {
        // The subscription comes before any decision, so that no change of policy can fall between
        // the decision and the relay's start.
        let mut changes = self.policy.subscribe();
        // Opening takes kilobytes of state. It is boxed, so that an idle connection does not keep
        // it.
        if let Some(mut relay) = Box::pin(self.open(Client::new(stream), destination)).await {
            relay.run(&mut changes).await;
        }
    }

    /// Returns the relay to run, or `None` if the connection has been dealt with here.
    async fn open(
        &self,
        mut client: Client,
        mut destination: OriginalDestination,
    ) -> Option<Box<Relay>> {
        if explicit::is_proxy(&destination) {
            match Box::pin(explicit::open(client, &destination, self.policy, self.decisions))
                .await?
            {
                ProxyRequest::Connect(tunnelled, asked) => {
                    client = tunnelled;
                    destination = asked;
                }
                ProxyRequest::Other(client) => {
                    return self.serve_http(client, RequestScope::Proxy).await;
                }
            }
        }
        // A `tcp://` rule or a service is known by its address alone, and its server may speak
        // first.
        if let Some(permit) = self.listed(&destination, Protocol::Tcp) {
            return self.open_raw(client, permit.target()).await;
        }
        if let Some(permit) = self.listed(&destination, Protocol::Http)
            && matches!(permit.route(), Route::Service(_))
        {
            return self.serve_http(client, RequestScope::Service(permit.target().clone())).await;
        }

        let client_speaks_first = destination.name.is_none()
            || matches!(destination.port, 80 | 443)
            || self.listed(&destination, Protocol::Tls).is_some()
            || self.listed(&destination, Protocol::Http).is_some();
        let time_limit = if client_speaks_first { HANDSHAKE_TIME } else { GREETING_TIME };
        let cause =
            match (client.read_opening(time_limit).await?, destination.target(Protocol::Tcp)) {
                (Opening::Tls, _) => return self.open_tls(client, &destination).await,
                (Opening::Http, _) => {
                    return self.serve_http(client, RequestScope::Plain(destination)).await;
                }
                (Opening::Silence, _) if client_speaks_first => Cause::Slow,
                (_, Some(target)) => return self.open_raw(client, &target).await,
                (_, None) => Cause::NoName,
            };
        self.decisions.refuse(Subject::unnamed(DecisionKind::Tcp, &destination), cause);
        socket::reset(client.stream);
        None
    }

    /// Returns the policy's permit if a rule names `destination` for `protocol`. The permit only
    /// helps to tell the protocol, and admission makes its own decision.
    fn listed(&self, destination: &OriginalDestination, protocol: Protocol) -> Option<Permit> {
        let target = destination.target(protocol)?;
        match self.policy.borrow().policy.decide(Question::Connection(&target)) {
            Decision::Allow(permit) if permit.rule().is_some() => Some(permit),
            _ => None,
        }
    }

    async fn serve_http(&self, client: Client, scope: RequestScope) -> Option<Box<Relay>> {
        Box::pin(self.http.serve_plain(client, scope)).await;
        None
    }

    async fn open_raw(&self, client: Client, target: &Target) -> Option<Box<Relay>> {
        let connected = async {
            let decided =
                self.admission.decide(Question::Connection(target), Notes::default()).await?;
            let admitted = self.admission.admit(decided).await?;
            self.dialler.dial(admitted).await
        };
        match connected.await {
            Ok((link, flow)) => relay::start(client, link, flow).await,
            Err(_) => {
                socket::reset(client.stream);
                None
            }
        }
    }

    async fn open_tls(
        &self,
        mut client: Client,
        destination: &OriginalDestination,
    ) -> Option<Box<Relay>> {
        let stopped = match self.judge_tls(&mut client, destination).await {
            Ok(AllowedTls::Pass(admitted)) => match self.dialler.dial(admitted).await {
                Ok((link, flow)) => return relay::start(client, link, flow).await,
                Err(stopped) => stopped,
            },
            Ok(AllowedTls::Inspect(inspection)) => {
                Box::pin(self.inspector.serve(inspection, client)).await;
                return None;
            }
            Err(stopped) => stopped,
        };
        client.close_with_alert(&stopped).await;
        None
    }

    /// Judges a TLS connection by the name in its hello and by its port. The address that the
    /// client connected to plays no part.
    async fn judge_tls(
        &self,
        client: &mut Client,
        destination: &OriginalDestination,
    ) -> Result<AllowedTls, Stopped> {
        let hello = client.read_hello().await.map_err(|cause| {
            let subject = match &cause {
                Cause::Hello(HelloError::BadName(name, _)) => {
                    Subject::as_sent(DecisionKind::Tls, name, destination.port)
                }
                _ => Subject::unnamed(DecisionKind::Tls, destination),
            };
            self.decisions.refuse(subject, cause)
        })?;
        let target = Target { host: hello.name, port: destination.port, protocol: Protocol::Tls };
        let notes = Notes { has_ech: hello.has_ech, ..Notes::default() };
        if hello.has_ech && self.policy.borrow().policy.network.refuse_ech {
            return Err(self.decisions.refuse(Subject::of(&target).with(notes), Cause::Ech).into());
        }
        let mut decided = self.admission.decide(Question::Connection(&target), notes).await?;
        decided.notes.is_from_proof = *decided.permit().route() == Route::Canary;
        if decided.permit().is_inspected() {
            return Ok(AllowedTls::Inspect(self.inspector.prepare(decided)?));
        }
        self.admission.admit(decided).await.map(AllowedTls::Pass)
    }
}
