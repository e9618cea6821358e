"""The `[files]` table."""

from pydantic import Field

from portvakt_policies.section import Duration, Section


class Files(Section):
    folders: tuple[str, ...] = Field(
        default=(), description="The folders that the file tools may reach."
    )
    page_characters: int = Field(
        default=60_000, ge=1000, description="The length of one page of a result."
    )
    max_read_mb: float = Field(
        default=100, gt=0, description="The largest file that is read whole, searched or edited."
    )
    max_snapshot_mb: float = Field(
        default=50,
        gt=0,
        description="The largest file that is kept for undo. Changing a larger one asks.",
    )
    max_media_mb: float = Field(
        default=10, gt=0, description="The largest file that read_media_file returns."
    )
    walk_time: Duration = Field(
        default=20,
        gt=0,
        description="How long a listing or search runs before it returns what it has.",
    )
    document_time: Duration = Field(
        default=30, gt=0, description="How long one PDF, Word or Excel file may take to read."
    )
