def work_until_stopped() -> None:
    pass
