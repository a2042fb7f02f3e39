//! A prompt with its attachments, as ACP's content blocks.

use agent_client_protocol::v1::schema::{ContentBlock, ImageContent};
use data_encoding::BASE64;

use crate::runner::Enclosure;

/// The formats that the known models' APIs all take.
const IMAGE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];
/// Anthropic's API refuses an image of over 5 MB in Base64, and the whole prompt with it.
const MAX_IMAGE: u64 = 3_750_000;

/// The text names every attachment's file. An image also follows as such, if the agent takes those.
pub async fn of(
    mut text: String,
    enclosures: &[Enclosure],
    takes_images: bool,
) -> Vec<ContentBlock> {
    let mut images = Vec::new();
    for Enclosure { stored, copy, media_type } in enclosures {
        text += &format!("\n<attachment type={media_type:?} path={copy:?} />");
        let is_small = tokio::fs::metadata(stored).await.is_ok_and(|meta| meta.len() <= MAX_IMAGE);
        if takes_images
            && is_small
            && IMAGE_TYPES.contains(&media_type.as_str())
            && let Ok(bytes) = tokio::fs::read(stored).await
        {
            images.push(ContentBlock::Image(ImageContent::new(BASE64.encode(&bytes), media_type)));
        }
    }
    [text.into()].into_iter().chain(images).collect()
}
