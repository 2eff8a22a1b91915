//! This module defines `[[service]]`. Its struct is `ringwall_rules::Service`.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use ringwall_rules::{Destination, EntryParts, HostName, Pattern, RequestRule, Service, reserved};
use serde_json::{Value as Json, json};

use crate::error::Error;
use crate::keys::forms::{LINE, PORT, REQUEST};
use crate::keys::shapes::{defined, list_of, text};
use crate::keys::{Declared, Form, Keys, List, Plain, Referring, keys};
use crate::reader::Value;

keys! {
    ServiceKeys for "service", about: "One port, under a name of your choice.";

    part name: HostName {
        about: "The host name that the agent uses.",
        form: Plain(text, read_name),
        required: true,
        examples: ["models"],
    }
    part port: u16 {
        about: "The port that the agent uses.",
        form: Referring(|| defined("port"), read_port),
        required: true,
        examples: [11434],
    }
    part to: Option<Destination> {
        about: "host:PORT for this machine, or a sibling container's name and port.",
        form: Plain(text, read_destination),
        examples: ["host:11434"],
    }
    part compose: Option<String> {
        about: "A Compose service of the project, of which the sandbox gets a fresh copy.",
        form: LINE,
        examples: ["db"],
    }
    part requests: Option<Vec<RequestRule>> {
        about: "Makes it a plain HTTP service with only these requests.",
        form: List(REQUEST),
        examples: [["POST /api/chat"]],
    }
}

pub(super) const SERVICES: Referring<Vec<Arc<Service>>> = Referring(shape, read_services);

fn shape() -> Json {
    let mut service = ServiceKeys::shape();
    service["oneOf"] = json!([{ "required": ["to"] }, { "required": ["compose"] }]);
    list_of(service)
}

fn read_services(list: Value, declared: &Declared) -> Result<Vec<Arc<Service>>, Error> {
    let mut taken = HashSet::new();
    let mut in_cell = HashMap::new();
    let read_member = |value: Value| {
        let service = read_service(ServiceKeys::open(value, declared)?)?;
        let Service { name, port, .. } = &service;
        let is_copy = matches!(service.to, Destination::Compose(_));
        // A copy listens on the cell's loopback, whatever it is called.
        let place = if is_copy { "localhost" } else { name.as_str() };
        if !taken.insert((place.to_owned(), *port)) {
            return Err(value.error(
                format!("two services are at {place}:{port}"),
                "give one of them another port",
            ));
        }
        if name.as_str() != "localhost"
            && *in_cell.entry(name.clone()).or_insert(is_copy) != is_copy
        {
            let cause =
                format!("\"{name}\" names both a copy in the cell and a service outside it");
            return Err(value.error(cause, "give one of them another name"));
        }
        Ok(Arc::new(service))
    };
    list.list()?.into_iter().map(read_member).collect()
}

fn read_service(keys: ServiceKeys) -> Result<Service, Error> {
    let name = keys.name().read()?;
    let port = keys.port().read()?;
    let requests = keys.requests().read()?;
    let to = match (keys.to().written(), keys.compose().written()) {
        (Some(_), None) => keys.to().read()?,
        (None, Some(compose)) if requests.is_some() => {
            let cause =
                "a copy in the cell is reached without the proxy, so `requests` could not hold";
            return Err(compose.error(cause, "remove `requests`, or use to = \"NAME:PORT\""));
        }
        (None, Some(_)) => keys.compose().read()?.map(Destination::Compose),
        _ => None,
    };
    let to = to.ok_or_else(|| {
        keys.table.error(
            "a service needs one of `to` and `compose`",
            "write to = \"host:11434\" or compose = \"db\"",
        )
    })?;
    Ok(Service { name, port, to, requests })
}

fn read_name(value: Value) -> Result<HostName, Error> {
    let name = value.text()?.trim().parse().ok().filter(|name| !reserved::contains(name));
    name.ok_or_else(|| value.expected("the host name that the agent will use", "\"models\""))
}

fn read_port(value: Value, declared: &Declared) -> Result<u16, Error> {
    match PORT.read(value, declared)? {
        taken @ (53 | reserved::TCP_PORT | reserved::DNS_PORT) => {
            let cause = format!("port {taken} is the cell's own");
            Err(value.error(cause, "give the service another port"))
        }
        port => Ok(port),
    }
}

fn read_destination(value: Value) -> Result<Destination, Error> {
    let text = value.text()?;
    match EntryParts::split(text) {
        Ok(EntryParts { pattern: Pattern::Exact(name), port: Some(port), .. })
            if !text.contains('/') =>
        {
            Ok(match name.as_str() {
                "host" | "localhost" | "host.docker.internal" => Destination::Host(port),
                _ => Destination::Sibling(name, port),
            })
        }
        _ => Err(value.expected(
            "\"host:PORT\" for this machine, or a container's name and port",
            "\"host:11434\"",
        )),
    }
}
