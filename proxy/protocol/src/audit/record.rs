//! Defines the kinds of audit record, each with its own fields.
//!
//! Fields are written in the order in which they are declared here. A later release may add a field
//! or an `event` without raising the format's version, so a reader skips an unknown field and keeps
//! an unknown event as text.

use std::fmt;
use std::net::SocketAddr;
use std::ops::Not;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::content::{Content, Spend};
use super::head::Head;
use crate::page::{Report, Seen};

/// A record is one line of the log, without its hash. The agent may have chosen any text in it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// Records are numbered from 1, across files and restarts.
    pub seq: u64,
    pub time: Timestamp,
    #[serde(flatten)]
    pub fields: Fields,
}

/// A record's `kind` decides which other fields it has.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Fields {
    /// The proxy decided on a look-up.
    Dns(DecisionFields),
    /// The proxy decided on a TLS connection.
    Tls(TlsFields),
    /// The proxy decided on one request, plain or inspected.
    Http(HttpFields),
    /// The proxy decided on a raw TCP connection or a service.
    Tcp(DecisionFields),
    /// An allowed connection ended.
    Close(CloseFields),
    /// An allowed request was answered by its origin, or failed.
    Response(ResponseFields),
    /// The wall rejected packets.
    Packets(PacketsFields),
    /// A proof ended.
    Proof(ProofFields),
    /// A policy file was applied or refused.
    Policy(PolicyFields),
    /// A held connection or a grant changed its state.
    Approval(ApprovalFields),
    /// Something happened to the log itself.
    Log(LogFields),
}

/// A kind names a variant of [`Fields`] without holding its data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Dns,
    Tls,
    Http,
    Tcp,
    Close,
    Response,
    Packets,
    Proof,
    Policy,
    Approval,
    Log,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Allow,
    Deny,
}

/// All four kinds of decision have these fields.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DecisionFields {
    /// The host is a canonical name, or what the client sent (escaped), or the address that the
    /// client connected to.
    pub host: String,
    /// The port is 53 for a look-up.
    pub port: u16,
    pub verdict: Verdict,
    /// The reason is a stable code, such as `not-listed`.
    pub reason: String,
    /// This rule decided. It is spelled as in the policy, and is `null` if no rule did.
    #[serialize_always]
    pub rule: Option<String>,
    /// A refusal gives its reason in words here.
    pub detail: Option<String>,
    /// The target is written as an allow entry. A look-up has none, and nor has an invalid name.
    pub target: Option<String>,
    /// A folded record stands for this many like decisions.
    pub count: Option<u64>,
    /// The proof caused this decision, and the agent did not.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub proof: bool,
    /// The origin has this address. It is absent while there are several to choose from.
    pub address: Option<SocketAddr>,
    /// The target was allowed, but this error kept it from being dialled.
    pub error: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TlsFields {
    #[serde(flatten)]
    pub decision: DecisionFields,
    /// The hello had an ECH extension.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub ech: bool,
    /// The proxy terminated TLS.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub inspected: bool,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HttpFields {
    #[serde(flatten)]
    pub decision: DecisionFields,
    /// The request came on a connection whose TLS the proxy terminated.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub inspected: bool,
    /// The method is absent from a folded record, and where no request could be read.
    pub method: Option<String>,
    /// The path never includes the query.
    pub path: Option<String>,
    /// The proxy put the secrets with these names into the request.
    pub secret: Option<String>,
    #[serde(flatten)]
    pub content: Content,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CloseFields {
    pub target: String,
    /// The proof made this connection, and the agent did not.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub proof: bool,
    /// The proxy connected to this address.
    pub address: Option<SocketAddr>,
    /// The connection could not be made, or was cut, for this reason.
    pub error: Option<String>,
    /// The record with this `seq` allowed the connection.
    pub of: u64,
    /// This many bytes went from the proxy to the origin.
    pub bytes_sent: u64,
    /// This many bytes came from the origin.
    pub bytes_received: u64,
    pub duration_ms: u64,
}

/// A response repeats the fields that describe its request, which [`HttpFields`] explains.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ResponseFields {
    pub target: String,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub proof: bool,
    /// The request went to this address.
    pub address: Option<SocketAddr>,
    /// The request got no answer, for this reason.
    pub error: Option<String>,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub inspected: bool,
    pub method: String,
    pub path: String,
    /// The origin answered with this status.
    pub status: Option<u16>,
    pub secret: Option<String>,
    /// The record with this `seq` allowed the request.
    pub of: u64,
    pub duration_ms: u64,
    /// A call to a model has this, and its record is written only when its reply has ended.
    pub spend: Option<Spend>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PacketsFields {
    /// The wall rejected this many packets since the last such record.
    pub count: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProofFields {
    /// The policy file that was in force has this SHA-256.
    pub digest: String,
    /// Init sent this report. Only a sandbox's first proof ends before untrusted code starts.
    pub reported: Report,
    /// The proxy itself saw this of the proof.
    pub seen: Box<Seen>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PolicyFields {
    /// A refused file has this fault.
    pub error: Option<String>,
    pub event: PolicyEvent,
    /// An applied file has this SHA-256.
    pub digest: Option<String>,
    /// An applied file has this text.
    pub policy: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PolicyEvent {
    /// The file is in force from this record on.
    Applied,
    /// The file cannot be used, so the last good policy stays in force.
    Refused,
    /// A later release wrote this event.
    #[serde(untagged)]
    Unknown(String),
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ApprovalFields {
    /// The target is written as an allow entry.
    pub target: String,
    pub event: ApprovalEvent,
    /// A grant ends at this time. Without one, it lasts until the sandbox ends.
    pub until: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ApprovalEvent {
    /// A connection began to wait for a person.
    Held,
    /// A person allowed the target.
    Granted,
    /// A person said no to a held connection.
    Refused,
    /// Nobody answered a held connection in time, or a grant ended.
    Expired,
    /// A later release wrote this event.
    #[serde(untagged)]
    Unknown(String),
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LogFields {
    /// The detail is the proxy's version, the start of a torn line, or a sentence about the count.
    pub detail: Option<String>,
    /// The count is that of the bytes in a torn line, or of the records that were lost.
    pub count: Option<u64>,
    pub event: LogEvent,
    /// Each record that can be the first of a file states the format's version.
    pub format: Option<u32>,
    /// After a rotation, the file continues from this head.
    pub previous: Option<Head>,
    /// The calls that were unsettled are charged this.
    pub spend: Option<Spend>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogEvent {
    /// A proxy started.
    Started,
    /// The last file was full, and this one continues it.
    Rotated,
    /// The proxy found an unfinished last line when it started, and removed it.
    Torn,
    /// The log can be written again after a failure.
    Resumed,
    /// The proxy stopped in good order.
    Stopped,
    /// The last proxy was killed while calls to a model were under way.
    Unsettled,
    /// A later release wrote this event.
    #[serde(untagged)]
    Unknown(String),
}

impl Record {
    /// Makes a record of the present moment. It gets its number when it is sealed.
    pub fn now(fields: Fields) -> Self {
        Self { seq: 0, time: Timestamp::now(), fields }
    }

    /// Numbers this record to follow `previous`, replaces the contents of `line` with the record's
    /// line, and returns the head after it.
    pub fn seal(&mut self, previous: Head, line: &mut Vec<u8>) -> serde_json::Result<Head> {
        self.seq = previous.seq + 1;
        line.clear();
        serde_json::to_writer(&mut *line, self)?;
        Ok(previous.seal(line))
    }

    pub fn kind(&self) -> Kind {
        match self.fields {
            Fields::Dns(_) => Kind::Dns,
            Fields::Tls(_) => Kind::Tls,
            Fields::Http(_) => Kind::Http,
            Fields::Tcp(_) => Kind::Tcp,
            Fields::Close(_) => Kind::Close,
            Fields::Response(_) => Kind::Response,
            Fields::Packets(_) => Kind::Packets,
            Fields::Proof(_) => Kind::Proof,
            Fields::Policy(_) => Kind::Policy,
            Fields::Approval(_) => Kind::Approval,
            Fields::Log(_) => Kind::Log,
        }
    }

    /// Returns the fields that all decisions share, if this record is a decision.
    pub fn decision(&self) -> Option<&DecisionFields> {
        match &self.fields {
            Fields::Dns(decision)
            | Fields::Tcp(decision)
            | Fields::Tls(TlsFields { decision, .. })
            | Fields::Http(HttpFields { decision, .. }) => Some(decision),
            _ => None,
        }
    }

    /// Returns the target that this record is about, if its kind has one.
    pub fn target(&self) -> Option<&str> {
        match &self.fields {
            Fields::Close(CloseFields { target, .. })
            | Fields::Response(ResponseFields { target, .. })
            | Fields::Approval(ApprovalFields { target, .. }) => Some(target),
            _ => self.decision()?.target.as_deref(),
        }
    }

    /// Returns what this record charges for calls to a model.
    pub fn spend(&self) -> Option<&Spend> {
        match &self.fields {
            Fields::Response(ResponseFields { spend, .. })
            | Fields::Log(LogFields { spend, .. }) => spend.as_ref(),
            _ => None,
        }
    }

    /// Says whether this record is about traffic that the proof caused.
    pub fn is_from_proof(&self) -> bool {
        match &self.fields {
            Fields::Close(CloseFields { proof, .. })
            | Fields::Response(ResponseFields { proof, .. }) => *proof,
            _ => self.decision().is_some_and(|decision| decision.proof),
        }
    }
}

impl ApprovalFields {
    /// Makes the fields of an event that has no end time.
    pub fn new(event: ApprovalEvent, target: &dyn fmt::Display) -> Self {
        Self { target: target.to_string(), event, until: None }
    }
}

impl LogFields {
    /// Makes the fields of an event that says nothing more.
    pub fn new(event: LogEvent) -> Self {
        Self { detail: None, count: None, event, format: None, previous: None, spend: None }
    }
}

impl fmt::Display for PolicyEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for ApprovalEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for LogEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Makes a record's JSON from all that follows its time.
    fn line(rest: &str) -> String {
        format!(r#"{{"seq":7,"time":"2026-01-31T09:00:00Z",{rest}}}"#)
    }

    #[test]
    fn each_kind_writes_its_fields_in_the_order_of_version_1() {
        let decision = r#""host":"a.test","port":443,"verdict":"deny","reason":"r","rule":null,"detail":"d","target":"a.test","count":2,"proof":true,"address":"192.0.2.1:443","error":"e""#;
        let ending = r#""target":"a.test","proof":true,"address":"192.0.2.1:443","error":"e""#;
        let request = r#""inspected":true,"method":"GET","path":"/""#;
        let head = Head::default();
        for rest in [
            r#""kind":"dns","host":"a.test","port":53,"verdict":"allow","reason":"r","rule":"a.test""#,
            &format!(r#""kind":"tcp",{decision}"#),
            &format!(r#""kind":"tls",{decision},"ech":true,"inspected":true"#),
            &format!(r#""kind":"http",{decision},{request},"secret":"KEY""#),
            &format!(
                r#""kind":"close",{ending},"of":1,"bytes_sent":2,"bytes_received":3,"duration_ms":4"#
            ),
            &format!(
                r#""kind":"response",{ending},{request},"status":200,"secret":"KEY","of":1,"duration_ms":4"#
            ),
            r#""kind":"packets","count":3"#,
            r#""kind":"policy","error":"e","event":"refused""#,
            r#""kind":"policy","event":"applied","digest":"d","policy":"p""#,
            r#""kind":"approval","target":"a.test","event":"granted","until":"2026-01-31T10:00:00Z""#,
            r#""kind":"log","detail":"d","count":5,"event":"torn","format":1"#,
            &format!(r#""kind":"log","event":"rotated","format":1,"previous":"{head}""#),
        ] {
            let record: Record = serde_json::from_str(&line(rest)).unwrap();
            assert_eq!(serde_json::to_string(&record).unwrap(), line(rest));
        }
    }

    #[test]
    fn a_later_releases_field_is_skipped_and_its_event_is_kept() {
        let later = line(r#""kind":"approval","target":"a.test","event":"renewed","by":"someone""#);
        let Fields::Approval(approval) = serde_json::from_str::<Record>(&later).unwrap().fields
        else {
            panic!("the record is an approval")
        };
        assert_eq!(approval.event.to_string(), "renewed");
        assert_eq!(ApprovalEvent::Held.to_string(), "held");
    }
}
