//! An agent's steps, and what its turns used, as text.

use bedo_proto::step::{Statistics, StepKind, StepState, Usage};

use crate::{
    steps::{FoldedTurn, Step, Steps, UsageReport},
    text::{self, Table},
};

/// How many lines of a failure's output show while its turn is folded.
const FOLDED_LINES: usize = 3;

/// A step in one line, such as `failed (exit 1)  $ cargo test`.
pub fn step_line(step: &Step) -> String {
    let exit = step.exit_code.filter(|code| *code != 0).map(|code| format!(" (exit {code})"));
    let what = match (step.kind, &step.command) {
        (_, Some(command)) => format!("$ {}", text::clipped(command, 200)),
        (kind, None) if step.title.is_empty() => kind.to_string(),
        (kind, None) => format!("{kind}: {}", step.title),
    };
    text::line(&format!("{}{}  {what}", step.state, exit.unwrap_or_default()))
}

/// A step in one line. A failure also shows the end of its output.
pub fn step_briefly(step: &Step) -> String {
    let output = step.output.as_deref().filter(|_| step.state == StepState::Failed);
    let lines = Vec::from_iter(output.unwrap_or_default().trim_end().lines());
    let last = lines[lines.len().saturating_sub(FOLDED_LINES)..].iter();
    let last = last.map(|line| format!("  | {}\n", text::clipped(line, 200)));
    format!("{}\n{}", step_line(step), last.collect::<String>())
}

/// A step with all of its command, output and diff.
pub fn step(step: &Step) -> String {
    let is_words = matches!(step.kind, StepKind::Text | StepKind::Thought | StepKind::Plan);
    let heading = if is_words { step.kind.to_string() } else { step_line(step) };
    let is_long = |command: &&String| command.contains('\n') || command.chars().count() > 200;
    let output = step.output.as_ref().filter(|_| {
        step.state == StepState::Failed || !matches!(step.kind, StepKind::Read | StepKind::Edit)
    });
    let parts = [step.command.as_ref().filter(is_long), step.diff.as_ref(), output];
    let lines = parts.into_iter().flatten().flat_map(|part| part.trim_end().lines());
    let body: String = lines.map(|line| format!("     | {line}\n")).collect();
    format!("{:>3}. {heading}\n{body}", step.number)
}

pub fn steps(steps: &Steps) -> String {
    let listed: String = steps.steps.iter().map(step).collect();
    let listed = if listed.is_empty() { "No steps are recorded.\n".to_owned() } else { listed };
    listed + &steps_footer(steps)
}

/// What follows the steps of a turn: its usage, and why steps are missing.
pub fn steps_footer(Steps { usage: used, note, .. }: &Steps) -> String {
    text::fields([("used", usage(used)), ("note", note.clone())])
}

/// Such as `12400 tokens, cost 0.08, context 31% full`. `None` if the agent reported nothing.
pub fn usage(usage: &Usage) -> Option<String> {
    let parts = [
        usage.tokens.map(|tokens| text::count(tokens, "token")),
        usage.cost.map(|amount| format!("cost {}", cost(amount))),
        usage.context.map(|fill| format!("context {} full", percent(fill))),
    ];
    let parts = Vec::from_iter(parts.into_iter().flatten());
    (!parts.is_empty()).then(|| parts.join(", "))
}

fn cost(amount: f64) -> String {
    format!("{amount:.*}", if amount < 0.1 { 4 } else { 2 })
}

fn percent(fill: f64) -> String {
    format!("{:.0}%", fill * 100.0)
}

/// One line on a turn, and below it the steps that failed.
pub fn folded_turn(FoldedTurn { summary, failures }: &FoldedTurn) -> String {
    let id = summary.task.short();
    let failed = match summary.failed {
        0 => String::new(),
        count => format!(", {count} failed or denied"),
    };
    let actions = (summary.actions > 0).then(|| {
        format!("{}{failed} (bedo task steps {id})", text::count(summary.actions.into(), "action"))
    });
    let changed = summary.changed.map(|Statistics { files, added, removed }| {
        format!("{} changed, +{added} -{removed} (bedo task diff {id})", text::count(files, "file"))
    });
    let parts = Vec::from_iter([actions, changed, usage(&summary.usage)].into_iter().flatten());
    if parts.is_empty() {
        return String::new();
    }
    format!("[{}]\n{}", parts.join("; "), failures.iter().map(step_briefly).collect::<String>())
}

pub fn usage_report(UsageReport { since, bedos }: &UsageReport) -> String {
    let mut table = Table::new(["BEDO", "TURNS", "TOKENS", "COST", "LAST CONTEXT"]);
    for bedo in bedos {
        table.row([
            &bedo.handle,
            &bedo.turns,
            &text::joined(bedo.tokens),
            &text::joined(bedo.cost.map(cost)),
            &text::joined(bedo.context.map(percent)),
        ]);
    }
    table.or(&format!("This machine knows of no turn since {}.", text::local(*since)))
}
