//! How an operation is declared: its name, what it needs of its caller, and what it answers.

use bedo_proto::rights::Right;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

/// What an operation needs of its caller. The node checks it before it reads the arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Need {
    /// Any caller that the node can identify. The answer holds only what that caller may see.
    Anyone,
    /// The operator, or an agent or task if every machine on whose behalf it acts holds this right
    /// on this machine.
    Holds(Right),
    /// As `holds`, for an operation that only reads. The setting `callers.open_reads` waives it.
    Reads(Right),
    /// The person who owns the machine, and no agent or task.
    Operator,
    /// As `operator`, but no setting lets an agent count as the operator.
    Approver,
}

pub trait Operation: Serialize + DeserializeOwned + JsonSchema + Send + 'static {
    const NAME: &'static str;
    const NEED: Need;
    type Output: Serialize + DeserializeOwned + JsonSchema + Send;
    /// What it streams before its output; `()` for most.
    type Item: Serialize + DeserializeOwned + JsonSchema + Send;
}

/// An operation as a value, for code that handles all of them alike.
pub struct Declaration {
    pub name: &'static str,
    pub need: Need,
    pub(crate) args: BuildSchema,
    pub(crate) output: BuildSchema,
    pub(crate) item: BuildSchema,
}

type BuildSchema = fn(SchemaGenerator) -> Schema;

inventory::collect!(Declaration);

impl Declaration {
    pub(crate) const fn of<O: Operation>() -> Self {
        Self {
            name: O::NAME,
            need: O::NEED,
            args: SchemaGenerator::into_root_schema_for::<O>,
            output: SchemaGenerator::into_root_schema_for::<O::Output>,
            item: SchemaGenerator::into_root_schema_for::<O::Item>,
        }
    }
}

/// Every operation, in the order of their names.
pub fn declarations() -> Vec<&'static Declaration> {
    let mut all = Vec::from_iter(inventory::iter::<Declaration>);
    all.sort_unstable_by_key(|declaration| declaration.name);
    all
}

/// Declares operations, each as `Type: "name", Need => Output, streams Item;`. Only the part from
/// `streams` on can be left out.
macro_rules! operations {
    (@item) => { () };
    (@item $item:ty) => { $item };
    ($(
        $op:ident: $name:literal, $need:ident $(($right:ident))? => $output:ty
        $(, streams $item:ty)?;
    )*) => {$(
        impl $crate::Operation for $op {
            const NAME: &'static str = $name;
            const NEED: $crate::Need = $crate::Need::$need $((bedo_proto::rights::Right::$right))?;
            type Output = $output;
            type Item = $crate::operations!(@item $($item)?);
        }
        inventory::submit!($crate::Declaration::of::<$op>());
    )*};
}
pub(crate) use operations;
