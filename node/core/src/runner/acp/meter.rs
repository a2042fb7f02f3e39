//! What a turn uses, as far as the agent reports it.

use agent_client_protocol::v1::schema::{PromptResponse, UsageUpdate};
use bedo_proto::step::Usage;

#[derive(Default)]
pub struct Meter {
    /// The sum over the turn's prompts.
    tokens: Option<u64>,
    /// The tokens in the model's context, and how many it can hold.
    context: Option<(u64, u64)>,
    session_cost: Option<f64>,
}

impl Meter {
    pub fn note_update(&mut self, update: &UsageUpdate) {
        self.context = Some((update.used, update.size));
        let cost = update.cost.as_ref().map(|cost| cost.amount);
        self.session_cost =
            cost.filter(|cost| cost.is_finite() && *cost >= 0.0).or(self.session_cost);
    }

    pub fn note_response(&mut self, response: &PromptResponse) {
        // Gemini has its counts only in `_meta`.
        let quota = || {
            let counts = &response.meta.as_ref()?.get("quota")?["token_count"];
            Some(counts["input_tokens"].as_u64()?.saturating_add(counts["output_tokens"].as_u64()?))
        };
        let tokens = response.usage.as_ref().map(|usage| usage.total_tokens).or_else(quota);
        self.tokens = self.tokens.into_iter().chain(tokens).reduce(u64::saturating_add);
    }

    /// Where the agent gave no total, as for a turn that was stopped, the tokens in its context
    /// count. The model has read those at least once.
    pub fn usage(&self) -> Usage {
        let sized = self.context.filter(|(_, size)| *size > 0);
        Usage {
            tokens: self.tokens.or(self.context.map(|(used, _)| used)),
            cost: self.session_cost,
            context: sized.map(|(used, size)| (used as f64 / size as f64).min(1.0)),
        }
    }
}
