//! Follows one call to a model from its reservation to its charge.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use bytes::Bytes;
use hyper::body::{Body, Frame, SizeHint};
use ringwall_policy::Policy;
use ringwall_protocol::audit::{Fields, LogEvent, LogFields, ResponseFields, Spend};

use crate::admission::Cause;
use crate::log::Log;
use crate::metrics::Metrics;
use crate::models::{
    Asked, Billing, Inference, ModelRefusal, ReplyReader, Stage, Tariff, Usage, microdollars,
};
use crate::policy::PolicyInForce;
use crate::quota::{Amount, Reservation, Spending, SpendingError};
use crate::wire::response::{AnyBody, BodyError};

const MICRODOLLARS: f64 = 1e6;

pub(crate) struct Meter {
    pub(crate) spending: &'static Spending,
    pub(crate) policy: &'static PolicyInForce,
    pub(crate) log: &'static Log,
    pub(crate) metrics: &'static Metrics,
}

/// Dropping a call that was sent charges it, and writes its response's record.
pub(crate) struct ModelCall {
    meter: &'static Meter,
    asked: Asked,
    billing: Billing,
    tariff: Option<Tariff>,
    reservation: Reservation,
    pub(crate) reply: ReplyReader,
    /// This is set once the provider may have the request, with the time of that.
    sent: Option<(ResponseFields, Instant)>,
}

/// This is a reply's body, which its call reads as it passes.
pub(crate) struct Metered {
    inner: AnyBody,
    call: Option<Box<ModelCall>>,
}

impl Meter {
    /// Reserves what a call can cost. This waits while the calls that are under way may use up a limit.
    pub(super) async fn begin(
        &'static self,
        route: &Inference,
        asked: Asked,
    ) -> Result<ModelCall, Cause> {
        let loaded = self.policy.get();
        let models = loaded.policy.models.as_ref();
        let tariff = match models.map(|models| Tariff::of(models, &asked)) {
            Some(Err(name)) if limits(&loaded.policy).microdollars != u64::MAX => {
                return Err(ModelRefusal::NoPrice(name).into());
            }
            found => found.and_then(Result::ok),
        };
        let most = asked.most(route.billing, self.spending.largest_context(), true);
        let microdollars = tariff.map_or(0, |tariff| tariff.most_cost(most));
        let most = Amount { tokens: most.tokens(), microdollars };
        let reservation =
            self.spending.reserve(most, || limits(&self.policy.borrow().policy)).await;
        let reservation = reservation.map_err(|error| match error {
            SpendingError::UsedUp(spent) => used_up(&self.policy.borrow().policy, spent).into(),
            SpendingError::Unwritable => Cause::Unwritable,
        })?;
        let reply = ReplyReader::new(route.api);
        Ok(ModelCall {
            meter: self,
            asked,
            billing: route.billing,
            tariff,
            reservation,
            reply,
            sent: None,
        })
    }

    /// Records what the calls of a proxy that was killed are charged.
    pub(crate) fn record_unsettled(&self, Amount { tokens, microdollars }: Amount) {
        if tokens > 0 || microdollars > 0 {
            let microdollars = Some(microdollars);
            let spend =
                Spend { input_tokens: tokens, microdollars, estimated: true, ..Spend::default() };
            self.count(&spend);
            self.log.note(Fields::Log(LogFields {
                spend: Some(spend),
                ..LogFields::new(LogEvent::Unsettled)
            }));
        }
    }

    fn count(&self, spend: &Spend) {
        let charge = if spend.estimated { "estimated" } else { "reported" };
        self.metrics.model_calls.with_label_values(&[charge]).inc();
        for (kind, tokens) in [
            ("input", spend.input_tokens),
            ("cached", spend.cached_tokens),
            ("output", spend.output_tokens),
        ] {
            self.metrics.model_tokens.with_label_values(&[kind]).inc_by(tokens);
        }
        self.metrics.model_dollars.inc_by(spend.microdollars.unwrap_or(0) as f64 / MICRODOLLARS);
    }
}

fn limits(policy: &Policy) -> Amount {
    let Some(models) = &policy.models else { return Amount::UNLIMITED };
    let budgets = models.budget.into_iter().chain(policy.snapshot.step_budget);
    Amount {
        tokens: models.tokens.unwrap_or(u64::MAX),
        microdollars: budgets.map(microdollars).min().unwrap_or(u64::MAX),
    }
}

fn used_up(policy: &Policy, spent: Amount) -> ModelRefusal {
    let budget = policy.models.as_ref().and_then(|models| models.budget);
    let dollars = spent.microdollars as f64 / MICRODOLLARS;
    let limit = limits(policy).tokens;
    ModelRefusal::Spent(match budget.filter(|&budget| microdollars(budget) <= spent.microdollars) {
        Some(budget) => {
            format!(
                "its budget of ${budget}, having spent ${dollars:.2}. To go on, raise `budget` under [models]"
            )
        }
        None if limit <= spent.tokens => format!(
            "its budget of {limit} tokens, having used {}. To go on, raise `tokens` under [models]",
            spent.tokens
        ),
        None => format!(
            "the budget that the pipeline's cost limits leave it, having spent ${dollars:.2}"
        ),
    })
}

impl ModelCall {
    /// Notes that the provider may have the request, and what its response's record is to say.
    pub(crate) fn note_sent(&mut self, fields: ResponseFields) {
        let since = self.sent.take().map_or_else(Instant::now, |(_, since)| since);
        self.sent = Some((fields, since));
    }

    pub(crate) fn was_sent(&self) -> bool {
        self.sent.is_some()
    }

    /// Returns how many tokens a later call can take over from this one. An estimate's allowance for
    /// tools is left out, or one cut reply would make every later estimate as large.
    fn context_left(&self, usage: Usage, is_estimate: bool) -> u64 {
        let most = self.asked.most(self.billing, self.meter.spending.largest_context(), false);
        if is_estimate { usage.tokens().min(most.tokens()) } else { usage.tokens() }
    }

    /// Returns the usage to charge, and whether that is an estimate.
    fn usage(&self, since: Instant) -> (Usage, bool) {
        let context = self.meter.spending.largest_context();
        // Only a stream shows the provider's tools at work before its end.
        let with_tools = self.reply.has_used_tools || !self.asked.is_streamed;
        let most = self.asked.most(self.billing, context, with_tools);
        match self.billing {
            Billing::Searches if self.reply.stage() != Stage::Rejected => (most, false),
            _ => self.reply.charge(&self.asked, most, since.elapsed()),
        }
    }
}

impl Drop for ModelCall {
    fn drop(&mut self) {
        let Some((mut fields, since)) = self.sent.take() else { return };
        let (usage, estimated) = self.usage(since);
        let microdollars = self.tariff.map(|tariff| tariff.cost(usage));
        let amount = Amount { tokens: usage.tokens(), microdollars: microdollars.unwrap_or(0) };
        self.reservation.charge(amount, self.context_left(usage, estimated));
        fields.duration_ms = since.elapsed().as_millis() as u64;
        if self.reply.stage() != Stage::Rejected {
            let spend = Spend {
                model: self.asked.model.take(),
                input_tokens: usage.all_input() - usage.cached,
                cached_tokens: usage.cached,
                output_tokens: usage.output,
                microdollars,
                estimated,
            };
            self.meter.count(&spend);
            fields.spend = Some(spend);
        }
        self.meter.log.note(Fields::Response(fields));
    }
}

impl Metered {
    pub(crate) fn new(inner: AnyBody, mut call: Box<ModelCall>, is_success: bool) -> Self {
        call.reply.set_stage(if is_success { Stage::Running } else { Stage::Rejected });
        Self { inner, call: Some(call).filter(|_| is_success) }
    }
}

impl Body for Metered {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        let Self { inner, call } = &mut *self;
        let frame = ready!(Pin::new(&mut *inner).poll_frame(cx));
        if let (Some(call), Ok(frame)) =
            (call.as_mut(), frame.as_ref().map(Result::as_ref).transpose())
        {
            call.reply.bytes(frame.and_then(Frame::data_ref).map_or(&[], |data| data));
            if frame.is_none() || inner.is_end_stream() {
                call.reply.end();
            }
        }
        // The call is charged before the client sees its last byte, and can make the next one.
        call.take_if(|call| call.reply.stage() == Stage::Ended);
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.inner.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.inner.size_hint()
    }
}
