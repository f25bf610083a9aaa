"""What any long job needs: hardware, storage, run folders, progress and limits."""
